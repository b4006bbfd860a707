#!/usr/bin/env python3
"""Shows what search, warm starts and allocation each add, by turning them on one at a time on recorded spaces."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import recordings
from campaigns import NO_EARLY_STOP, TARGET_QUALITY, TASK_TRIALS, Curve, Tuner, mean_curve, trials_to_target
from recordings import Recording

MODEL_TRIALS_PER_TASK = 60
#: A task's share of a made-up model's optimal latency falls with its rank to this power, as in real networks.
SKEW = 1.5
#: Each adds one thing to the one before.
STEPS = {
    "random search, Ansor's rule": 'search = "random"\nallocator = "gradient"\nround_size = 4\n',
    "+ search": 'allocator = "gradient"\nround_size = 4\nwarm_start = false\n',
    "+ memory": 'allocator = "gradient"\nround_size = 4\n',
    "+ allocation": "",
}


def summarise(label: str, runs: list[Curve], length: int) -> Curve:
    """Prints and returns the mean curve."""
    mean = mean_curve(runs, length)
    needed = trials_to_target(mean) or f"over {length}"
    print(f"  {label:<30} {TARGET_QUALITY:.0%} in {needed:>9} trials; {mean[-1]:.1%} at {length}", flush=True)
    return mean


def single_tasks(tuner: Tuner, spaces: list[Recording], seeds: int, scratch: Path) -> dict[str, Curve]:
    variants: dict[str, tuple[str, list[Recording]]] = {
        "random search": ('search = "random"\n', []),
        "+ search": ("", []),
        "+ memory": ("", spaces),
        "with a misleading memory": ("", [space.inverted(scratch) for space in spaces]),
    }
    print(f"One task at a time ({len(spaces)} spaces, {seeds} seeds)")
    curves = {}
    for label, (policy, history) in variants.items():
        cases = [
            partial(tuner.tune_task, space, seed, policy, history) for space in spaces for seed in range(1, seeds + 1)
        ]
        curves[label] = summarise(label, tuner.each(cases), TASK_TRIALS)
    return curves


def whole_model(tuner: Tuner, spaces: list[Recording], seeds: int) -> dict[str, Curve]:
    def run(turn: int, trials: int, settings: str, folder: Path) -> Curve:
        ranks = [(index + turn) % len(spaces) + 1 for index in range(len(spaces))]
        tasks = [(space, rank**-SKEW / space.optimum_ms) for space, rank in zip(spaces, ranks, strict=True)]
        return tuner.tune(folder, "model", tasks, trials, turn + 1, settings)

    def runs(trials: int, settings: str) -> list[Curve]:
        return tuner.each([partial(run, turn, trials, settings) for turn in range(seeds * len(spaces))])

    print(f"All spaces as one model, each in turn the heaviest ({seeds * len(spaces)} runs)")
    trials = MODEL_TRIALS_PER_TASK * len(spaces)
    curves = {
        label: summarise(label, runs(trials, f"{NO_EARLY_STOP}[policy]\n{policy}"), trials)
        for label, policy in STEPS.items()
    }
    stopped = runs(10**9, "")
    spent, quality = statistics.fmean(map(len, stopped)), statistics.fmean(run[-1] for run in stopped)
    print(f"  With no settings it stops by itself after {spent:.0f} trials, at {quality:.1%}")
    return curves


def plot(panels: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(5.2 * len(panels), 3.8), layout="constrained")
    for index, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index)
        axes.axhline(TARGET_QUALITY, color="0.7", linewidth=0.8, linestyle="--")
        for label, curve in curves.items():
            style = "--" if "misleading" in label else "-"
            axes.plot(range(1, len(curve) + 1), curve, style, label=label)
        axes.set(title=title, xlabel="trials", ylabel="optimal latency ÷ latency found", ylim=(0.7, 1.0))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.margins(x=0)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of Kernel Tuner caches, laid out as KERNEL/DEVICE.json[.gz]")
    Tuner.add_options(parser)
    parser.add_argument("--only", choices=["tasks", "model"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--noise", type=float, default=0.0, help="added to each recorded time, such as 0.05")
    parser.add_argument("--plot", type=Path, help="a picture to write; needs matplotlib")
    options = parser.parse_args()
    tuner, spaces = Tuner(options.binary, options.measurers, options.jobs), recordings.load(options.data)
    if not spaces:
        parser.error(f"there is no Kernel Tuner cache below {options.data}")

    panels = {}
    with tempfile.TemporaryDirectory() as scratch:
        if options.noise:
            spaces = [space.with_noise(options.noise, Path(scratch)) for space in spaces]
        if options.only != "model":
            panels["One task"] = single_tasks(tuner, spaces, options.seeds, Path(scratch))
        if options.only != "tasks":
            panels[f"A model of {len(spaces)} tasks"] = whole_model(tuner, spaces, options.seeds)
    if options.plot:
        plot(panels, options.plot)


if __name__ == "__main__":
    main()
