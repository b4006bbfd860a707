"""Runs tunefleet for the steps, and collects their verdicts and figures."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLES = REPOSITORY / "examples" / "cuda"
LIMIT_SECONDS = 590
COMMAND_LIMIT_SECONDS = 150
# A command is cut off this long before the whole check's limit, which leaves time to print the table.
SPARE_SECONDS = 15
UNLIMITED_PATIENCE = "[stop]\ntask_patience = 'off'\ncampaign_patience = 'off'\n"
ONE_OUTPUT = "arguments = [{ name = 'y', type = 'f32', length = 32, access = 'write' }]"


@dataclass
class Tuned:
    status: Any
    trials: list[Any]
    seconds: float


class Check:
    def __init__(self, binary: Path, folder: Path, is_small: bool) -> None:
        self.binary, self.folder, self.is_small = binary, folder, is_small
        self.failures, self.campaigns, self.started = 0, 0, time.monotonic()
        self.cores = len(os.sched_getaffinity(0))
        self.rows: list[tuple[str, str]] = []

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def seconds_left(self) -> float:
        return LIMIT_SECONDS - SPARE_SECONDS - self.seconds()

    def expect(self, holds: bool, what: str) -> None:
        print(f"{'ok    ' if holds else 'FAILED'} {what}", flush=True)
        self.failures += not holds

    def figure(self, holds: bool, what: str, result: str) -> None:
        """A verdict that is also a row of the closing table."""
        self.expect(holds, f"{what}: {result}")
        self.rows.append((what, result))

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command, limit = [str(self.binary), *arguments], min(COMMAND_LIMIT_SECONDS, self.seconds_left())
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=limit, check=False)

    def tune(self, campaign: Path) -> Tuned:
        """Tunes in a state folder that remembers nothing."""
        self.campaigns += 1
        state, started = f"--state=state-{self.campaigns}", time.monotonic()
        tuned = self.run("tune", str(campaign), state, "--json")
        seconds = time.monotonic() - started
        trials = [json.loads(line) for line in self.run("export", state, "--format=trials").stdout.splitlines()]
        if not trials or not tuned.stdout:
            raise RuntimeError(tuned.stderr)
        return Tuned(json.loads(tuned.stdout), trials, seconds)

    def tune_source(self, source: str, keys: str, settings: str = "[policy]\nsearch = 'exhaustive'\n") -> Tuned:
        (self.folder / "k.cu").write_text(source)
        task = f"[[task]]\nname = 'k'\nbackend = 'cuda'\nsource = 'k.cu'\n{keys}"
        (self.folder / "k.toml").write_text(settings + UNLIMITED_PATIENCE + task)
        return self.tune(self.folder / "k.toml")

    def findings(self) -> dict[str, Any]:
        """What `doctor` says, by name."""
        return {finding["name"]: finding for finding in json.loads(self.run("doctor", "--json").stdout)["checks"]}
