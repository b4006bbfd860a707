"""Exhaustively measured spaces, as the benchmarks read and distort them."""

import gzip
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Recording:
    """A Kernel Tuner cache. Those in one folder are one kernel, on several devices or at several sizes."""

    name: str
    kernel: str
    path: Path
    kernel_name: str
    parameters: list[str]
    #: The true time of each valid configuration, whatever the file at `path` says.
    times_ms: dict[str, float]

    @property
    def optimum_ms(self) -> float:
        return min(self.times_ms.values())

    def true_ms(self, config: dict[str, Any]) -> float:
        return self.times_ms[",".join(str(config[parameter]) for parameter in self.parameters)]

    def with_noise(self, noise: float, folder: Path) -> "Recording":
        """Each time is off by a seeded log-normal factor, with no samples to give the noise away."""
        draws = random.Random(self.name)
        return self._rewritten(folder / f"{self.name}-noisy.json", lambda ms: ms * math.exp(draws.gauss(0, noise)))

    def inverted(self, folder: Path) -> "Recording":
        """The slowest configuration looks fastest: the most misleading history there can be."""
        return self._rewritten(folder / f"{self.name}-inverted.json", lambda ms: 1 / ms)

    def _rewritten(self, path: Path, distort: Callable[[float], float]) -> "Recording":
        def entry(key: str, old: dict[str, Any]) -> dict[str, Any]:
            time = distort(old["time"]) if key in self.times_ms else old["time"]
            return {name: old[name] for name in self.parameters if name in old} | {"time": time}

        cache = {key: entry(key, old) for key, old in read_json(self.path)["cache"].items()}
        document = {"kernel_name": self.kernel_name, "tune_params_keys": self.parameters, "cache": cache}
        path.write_text(json.dumps(document))
        return replace(self, path=path)


def read_json(path: Path) -> Any:
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def load(folder: Path) -> list[Recording]:
    """Every closed Kernel Tuner cache below the folder. Other JSON files are passed over."""
    recordings = []
    for path in sorted([*folder.rglob("*.json"), *folder.rglob("*.json.gz")]):
        document = read_json(path)
        if not isinstance(document, dict) or "cache" not in document:
            continue
        times = {key: entry.get("time") for key, entry in document["cache"].items()}
        valid = {key: ms for key, ms in times.items() if isinstance(ms, float) and 0 < ms < 1e19}
        kernel = path.parent.name
        name = f"{kernel}-{path.name.split('.')[0]}"
        kernel_name = document.get("kernel_name", kernel)
        recordings.append(Recording(name, kernel, path.resolve(), kernel_name, document["tune_params_keys"], valid))
    return recordings
