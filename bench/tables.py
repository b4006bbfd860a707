"""A kernel's times on many shapes, as the family benchmarks read, distort and replay them."""

import csv
import gzip
import json
import math
import random
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import recordings

Shape = tuple[int, ...]
Config = tuple[int, ...]
#: Each configuration's time in milliseconds, which is infinite for a failure.
Times = dict[Config, float]


@dataclass(frozen=True)
class Table:
    name: str
    sizes: list[str]
    parameters: list[str]
    times: dict[Shape, Times]

    @staticmethod
    def from_csv(path: Path) -> "Table":
        """Its columns are `size:NAME` for each size, then the parameters, then the time."""
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        header, *rows = csv.reader(content.decode().splitlines())
        sizes = [name.removeprefix("size:") for name in header if name.startswith("size:")]
        times: dict[Shape, Times] = {}
        for row in rows:
            numbers = tuple(map(int, row[:-1]))
            times.setdefault(numbers[: len(sizes)], {})[numbers[len(sizes) :]] = float(row[-1])
        return Table(path.name.split(".")[0], sizes, header[len(sizes) : -1], times)

    @staticmethod
    def from_caches(folder: Path) -> "Table":
        """Kernel Tuner caches that are named after their one size."""
        found = recordings.load(folder)
        times: dict[Shape, Times] = {}
        for recording in found:
            keys = recordings.read_json(recording.path)["cache"]
            own = {tuple(map(int, key.split(","))): recording.times_ms.get(key, math.inf) for key in keys}
            times[(int(recording.path.name.split(".")[0]),)] = own
        return Table(found[0].kernel, ["N"], found[0].parameters, times)

    def best(self, shape: Shape) -> Config:
        return min(self.times[shape], key=self.times[shape].__getitem__)

    def slowdown(self, shape: Shape, config: Config | None) -> float:
        return self.times[shape].get(config or (), math.inf) / self.times[shape][self.best(shape)]

    def quality(self, picks: dict[Shape, Config]) -> float:
        """The optimal latency over that of the picks, where each shape has an equal share of the optimal latency."""
        return 1 / statistics.fmean(self.slowdown(shape, config) for shape, config in picks.items())

    def only(self, shapes: Iterable[Shape]) -> "Table":
        return replace(self, times={shape: self.times[shape] for shape in shapes})

    def with_noise(self, noise: float, seed: int) -> "Table":
        draws = random.Random(seed)
        noisy = {
            shape: {config: ms * math.exp(draws.gauss(0, noise)) for config, ms in times.items()}
            for shape, times in self.times.items()
        }
        return replace(self, times=noisy)

    def with_unlike(self, shape: Shape) -> "Table":
        """The shape's times are dealt out in reverse, so that what is fastest on the others is slowest on it."""
        ranked = sorted((ms, config) for config, ms in self.times[shape].items() if math.isfinite(ms))
        reversed_times = {config: ms for (_, config), (ms, _) in zip(ranked, reversed(ranked), strict=True)}
        return replace(self, times=self.times | {shape: self.times[shape] | reversed_times})

    def cut_at_optimum(self, sides: list[int]) -> "Table":
        """Each shape keeps the values up to its optimum's, for a parameter whose side is 1, or down to it for -1."""

        def cut(shape: Shape) -> Times:
            best = self.best(shape)
            return {
                config: ms
                for config, ms in self.times[shape].items()
                if all(side * value <= side * end for side, value, end in zip(sides, config, best, strict=True))
            }

        return replace(self, times={shape: cut(shape) for shape in self.times})

    def write_tasks(self, folder: Path, truth: "Table") -> str:
        """Writes a recording for each shape, and returns their tasks, which are named by their places."""
        text = ""
        for place, (shape, times) in enumerate(self.times.items()):
            cache = {
                ",".join(map(str, config)): {"time": ms if math.isfinite(ms) else "RuntimeFailedConfig"}
                for config, ms in times.items()
            }
            document = {"kernel_name": "kernel", "tune_params_keys": self.parameters, "cache": cache}
            (folder / f"{place}.json").write_text(json.dumps(document))
            sizes = ", ".join(f"{name} = {value}" for name, value in zip(self.sizes, shape, strict=True))
            text += f'[[task]]\nname = "{place}"\ngroup = "family"\nsizes = {{ {sizes} }}\nbackend = "replay"\n'
            text += f'recording = "{place}.json"\nweight = {1 / truth.times[shape][truth.best(shape)]!r}\n'
        return text
