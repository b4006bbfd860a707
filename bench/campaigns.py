"""Runs replay campaigns with a `tunefleet` program, and turns their trials into curves of quality.

Quality is the optimal latency divided by the true latency of the configurations that the tuner holds best. True
times are looked up in the recordings, and never taken from the program's output.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from recordings import Recording

TARGET_QUALITY = 0.95
TASK_TRIALS = 200
NO_EARLY_STOP = '[stop]\ntask_patience = "off"\ncampaign_patience = "off"\n'

#: The quality after each trial.
Curve = list[float]
#: Each task's recording and weight.
Tasks = Sequence[tuple[Recording, float]]


@dataclass(frozen=True)
class Tuner:
    binary: Path
    measurers: int
    jobs: int

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--binary", type=Path, default=Path("target/release/tunefleet"))
        parser.add_argument("--measurers", type=int, default=1)
        parser.add_argument("--jobs", type=int, default=2, help="campaigns to run at once")

    def run(self, *arguments: object, text: str = "") -> str:
        """The program's output. No TUNEFLEET_ variable reaches it, so none can send it to a server."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TUNEFLEET_")}
        try:
            done = subprocess.run(
                [self.binary, *map(str, arguments)], input=text, capture_output=True, text=True, env=environment
            )
        except OSError as error:
            sys.exit(f"cannot run {self.binary}: {error.strerror}; run `cargo build --release`, or give --binary")
        if done.returncode:
            sys.exit(f"tunefleet {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def tune(self, folder: Path, name: str, tasks: Tasks, budget: int, seed: int, settings: str = "") -> Curve:
        """Runs one campaign with `folder` as its state. Exits if it overspends or measures a configuration twice."""
        text = f'name = "{name}"\nseed = {seed}\n[budget]\ntrials = {budget}\n{settings}'
        for recording, weight in tasks:
            text += f'[[task]]\nname = {json.dumps(recording.name)}\nweight = {weight}\nbackend = "replay"\n'
            text += f"recording = {json.dumps(str(recording.path))}\n"
        path = folder / "campaign.toml"
        path.write_text(text)
        status = json.loads(self.run("tune", path, "--state", folder, "--measurers", self.measurers, "--json"))
        trials = list(map(json.loads, self.run("export", name, "--state", folder, "--format", "trials").splitlines()))
        distinct = {(trial["task"], json.dumps(trial["config"])) for trial in trials}
        if not 0 < len(distinct) == len(trials) == status["trials"] <= budget:
            sys.exit(f"{len(trials)} trials exported, {len(distinct)} distinct, {status['trials']} of {budget} counted")

        named = {recording.name: (recording, weight) for recording, weight in tasks}
        optimum = sum(weight * recording.optimum_ms for recording, weight in tasks)
        believed, true = dict.fromkeys(named, math.inf), dict.fromkeys(named, math.inf)
        curve = []
        for trial in trials:
            task = trial["task"]
            if trial["outcome"] == "ok" and trial["time_ms"] < believed[task]:
                recording, weight = named[task]
                believed[task], true[task] = trial["time_ms"], weight * recording.true_ms(trial["config"])
            curve.append(optimum / sum(true.values()))
        return curve

    def tune_task(self, space: Recording, seed: int, policy: str, history: list[Recording], folder: Path) -> Curve:
        """Tunes one space, after TASK_TRIALS trials on each recording in `history` of its kernel on another device."""
        others = [(other, 1.0) for other in history if other.kernel == space.kernel and other.name != space.name]
        if others:
            in_turn = NO_EARLY_STOP + '[policy]\nallocator = "round-robin"\nround_size = 8\n'
            self.tune(folder, "earlier", others, TASK_TRIALS * len(others), seed, in_turn)
        return self.tune(folder, "task", [(space, 1.0)], TASK_TRIALS, seed, f"{NO_EARLY_STOP}[policy]\n{policy}")

    def each(self, cases: Sequence[Callable[[Path], Curve]]) -> list[Curve]:
        """Runs each case in a folder of its own."""

        def in_new_folder(case: Callable[[Path], Curve]) -> Curve:
            with tempfile.TemporaryDirectory() as folder:
                return case(Path(folder))

        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(in_new_folder, cases))


def mean_curve(runs: list[Curve], length: int) -> Curve:
    """A run that ended early keeps its last value."""
    return [statistics.fmean(run[min(trial, len(run) - 1)] for run in runs) for trial in range(length)]


def trials_to_target(curve: Curve) -> int | None:
    return next((trial for trial, quality in enumerate(curve, 1) if quality >= TARGET_QUALITY), None)
