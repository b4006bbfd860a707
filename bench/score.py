#!/usr/bin/env python3
"""Measures the README's figures on recorded GPU spaces, beside Kernel Tuner's. docs/benchmarks.md has the method.

Exits with 1 if a figure misses its bar.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import recordings
import traces
from campaigns import TARGET_QUALITY, TASK_TRIALS, Curve, Tuner, mean_curve, trials_to_target
from recordings import Recording

#: The trials that each of Kernel Tuner's strategies needs on the 15 public spaces; null is over 400.
PEERS: dict[str, dict[str, int | None]] = json.loads(Path(__file__).with_name("peers.json").read_text())
#: Each task's part of the made-up model's optimal latency. They follow the quantiles of a Mask R-CNN tuning table.
SHARES_MS = [0.005, 0.784, 0.019, 0.667, 0.001, 0.142, 0.438, 0.211, 8.396, 0.922, 0.291, 0.628, 1.528, 0.501, 0.001]
#: The trials for each task in Ansor's paper.
ANSOR_TASK_TRIALS = 1000


@dataclass(frozen=True)
class Setup:
    tuner: Tuner
    data: Path
    seeds: int

    def spaces(self) -> list[Recording]:
        spaces = recordings.load(self.data / "spaces")
        if not spaces:
            sys.exit(f"there is no Kernel Tuner cache below {self.data / 'spaces'}")
        if len(spaces) != len(SHARES_MS):
            print(f"warning: the peers' figures are for the 15 public spaces, not these {len(spaces)}", file=sys.stderr)
        return spaces


def compare(title: str, curve: Curve, peers: dict[str, int | None], min_ratio: float, min_quality: float) -> bool:
    """Prints the trials that the curve needs beside the best peer's, and returns whether it meets both bars."""
    ours = trials_to_target(curve)
    theirs, peer = min((trials, name) for name, trials in peers.items() if trials)
    ratio = theirs / ours if ours else 0.0
    print(
        f"{title}: {TARGET_QUALITY:.0%} of the optimum in {ours or f'over {len(curve)}'} trials; {peer} {theirs}; "
        f"{ratio:.2f}x (bar {min_ratio}x); {curve[-1]:.3f} at {len(curve)} (bar {min_quality})"
    )
    return ratio >= min_ratio and curve[-1] >= min_quality


def task_curve(tuner: Tuner, spaces: list[Recording], seeds: int, history: list[Recording]) -> Curve:
    cases = [partial(tuner.tune_task, space, seed + 1, "", history) for space in spaces for seed in range(seeds)]
    return mean_curve(tuner.each(cases), TASK_TRIALS)


def model_runs(tuner: Tuner, spaces: list[Recording], trials_per_task: int, rotations: int) -> list[Curve]:
    """Tunes all spaces as one model. The shares rotate from run to run, so each space is in turn the heaviest."""

    def run(turn: int, folder: Path) -> Curve:
        shares = [SHARES_MS[(index + turn) % len(spaces) % len(SHARES_MS)] for index in range(len(spaces))]
        tasks = [(space, share / space.optimum_ms) for space, share in zip(spaces, shares, strict=True)]
        return tuner.tune(folder, "model", tasks, trials_per_task * len(spaces), turn + 1)

    return tuner.each([partial(run, turn) for turn in range(rotations * len(spaces))])


def search(setup: Setup) -> bool:
    curve = task_curve(setup.tuner, setup.spaces(), setup.seeds, history=[])
    return compare("search", curve, PEERS["search"], min_ratio=2.0, min_quality=0.985)


def warm(setup: Setup) -> bool:
    spaces = setup.spaces()
    curve = task_curve(setup.tuner, spaces, max(setup.seeds // 2, 1), history=spaces)
    return compare("warm", curve, PEERS["search"], min_ratio=4.0, min_quality=0.985)


def campaign(setup: Setup) -> bool:
    spaces, trials_per_task = setup.spaces(), 100
    curve = mean_curve(model_runs(setup.tuner, spaces, trials_per_task, rotations=2), trials_per_task * len(spaces))
    return compare("campaign", curve, PEERS["campaign"], min_ratio=2.5, min_quality=0.975)


def stopping(setup: Setup) -> bool:
    spaces, min_saving, min_quality = setup.spaces(), 5.0, 0.985
    # The budget is larger than Ansor's, so that stopping at a fixed share of the budget earns nothing.
    runs = model_runs(setup.tuner, spaces, 3 * ANSOR_TASK_TRIALS, rotations=1)
    spent, quality = statistics.fmean(map(len, runs)) / len(spaces), statistics.fmean(run[-1] for run in runs)
    saving = ANSOR_TASK_TRIALS / spent
    print(
        f"stopping: {spent:.0f} trials a task, {saving:.1f}x under {ANSOR_TASK_TRIALS} (bar {min_saving}x), "
        f"at {quality:.3f} of the optimum (bar {min_quality})"
    )
    return saving >= min_saving and quality >= min_quality


def allocation(setup: Setup) -> bool:
    paths, min_ratio, max_loss = sorted(setup.data.glob("traces/*.csv")), 0.95, 0.01
    if not paths:
        sys.exit(f"there is no trace in {setup.data / 'traces'}")
    ratios, losses = zip(*(traces.compare_with_ansor(setup.tuner, path) for path in paths), strict=True)
    ratio = statistics.geometric_mean(ratios) if all(ratios) else 0.0
    print(
        f"allocation: {ratio:.2f}x Ansor's rule (bar {min_ratio}x); "
        f"worst final loss {max(losses):.1%} (bar {max_loss:.0%})"
    )
    return bool(ratio >= min_ratio and max(losses) <= max_loss)


SCORES: dict[str, Callable[[Setup], bool]] = {
    score.__name__: score for score in (search, warm, campaign, stopping, allocation)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds spaces/KERNEL/DEVICE.json[.gz], and traces/*.csv")
    parser.add_argument("scores", nargs="+", choices=SCORES)
    parser.add_argument("--seeds", type=int, default=10, help="runs of each space for `search`; `warm` takes half")
    Tuner.add_options(parser)
    options = parser.parse_args()
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    setup = Setup(Tuner(options.binary, options.measurers, options.jobs), options.data, options.seeds)
    passed = [SCORES[name](setup) for name in options.scores]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
