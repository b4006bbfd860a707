#!/usr/bin/env python3
"""Scores the search of a family, and its dispatch file, on recorded shapes. docs/benchmarks.md has the method."""

import argparse
import itertools
import json
import math
import random
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from campaigns import NO_EARLY_STOP, Curve, Tuner, mean_curve, trials_to_target
from tables import Config, Shape, Table

MAX_TUNED_SHAPES = 100
MAX_CONFIGS = 12
NOISE = 0.05


@dataclass(frozen=True)
class Setup:
    tuner: Tuner
    data: Path
    seeds: range

    def matmul(self) -> Table:
        return Table.from_caches(self.data / "triton/spaces")

    def tables(self) -> list[Table]:
        return [Table.from_csv(path) for path in sorted(self.data.glob("shapes/*.csv*"))]

    def tune(
        self, seen: Table, truth: Table, budget: int, seed: int, folder: Path, settings: str = NO_EARLY_STOP
    ) -> Iterator[tuple[Shape, Config | None]]:
        """Tunes on the times of `seen`. After each trial, gives its shape and what the tuner holds best there."""
        path = folder / "campaign.toml"
        path.write_text(f"seed = {seed}\n[budget]\ntrials = {budget}\n{settings}{seen.write_tasks(folder, truth)}")
        self.tuner.run("tune", path, "--state", folder, "--measurers", self.tuner.measurers)
        shapes = list(seen.times)
        best: dict[Shape, tuple[float, Config | None]] = dict.fromkeys(shapes, (math.inf, None))
        for trial in map(json.loads, self.tuner.run("export", "--state", folder, "--format", "trials").splitlines()):
            shape = shapes[int(trial["task"])]
            if trial["outcome"] == "ok" and trial["time_ms"] < best[shape][0]:
                best[shape] = (trial["time_ms"], tuple(trial["config"][name] for name in seen.parameters))
            yield shape, best[shape][1]

    def curve(self, seen: Table, truth: Table, budget: int, seed: int, folder: Path) -> Curve:
        slowdowns, curve = dict.fromkeys(seen.times, math.inf), []
        for shape, config in self.tune(seen, truth, budget, seed, folder):
            slowdowns[shape] = truth.slowdown(shape, config)
            curve.append(1 / statistics.fmean(slowdowns.values()))
        return curve

    def pick(self, table: Table, shapes: list[Shape], folder: Path) -> tuple[dict[Shape, Config], float]:
        """What the dispatch file picks for the shapes, and the quality that it expects on unseen ones."""
        path = folder / "dispatch.json"
        path.write_text(
            self.tuner.run("export", "--state", folder, "--format", "dispatch", "--max-configs", MAX_CONFIGS)
        )
        questions = "".join(json.dumps(dict(zip(table.sizes, shape, strict=True))) + "\n" for shape in shapes)
        answers = map(json.loads, self.tuner.run("pick", path, "--family", "family", text=questions).splitlines())
        configs = [tuple(answer["config"][name] for name in table.parameters) for answer in answers]
        loss = json.loads(path.read_text())["families"]["family"]["quality"]["unseen_loss"]
        return dict(zip(shapes, configs, strict=True)), math.nan if loss is None else 1 / (1 + loss)


def report(title: str, runs: list[Curve], length: int) -> None:
    curve = mean_curve(runs, length)
    print(
        f"{title}: 95% in {trials_to_target(curve) or f'over {length}'} trials; {curve[-1]:.3f} at {length}", flush=True
    )


def edges(setup: Setup) -> None:
    """Each size of the matmul alone: whole, and cut so that its optimum is at an end of every range."""
    whole, budget = setup.matmul(), 100
    count = len(whole.parameters)
    cuts = {"upper ends": [1] * count, "lower ends": [-1] * count, "both": [(-1) ** n for n in range(count)]}
    for title, table in {
        "whole": whole,
        **{title: whole.cut_at_optimum(sides) for title, sides in cuts.items()},
    }.items():
        alone = [table.only([shape]) for shape in table.times]
        cases = [partial(setup.curve, one, one, budget, seed) for one in alone for seed in setup.seeds]
        report(f"one size, {title}", setup.tuner.each(cases), budget)


def conditions(table: Table, seed: int) -> dict[str, tuple[Table, Table]]:
    """What the tuner sees and what is true, under each condition. The unlike shape is the first."""
    unlike = table.with_unlike(next(iter(table.times)))
    return {"clean": (table, table), "noise": (table.with_noise(NOISE, seed), table), "unlike": (unlike, unlike)}


def matmul(setup: Setup) -> None:
    """The matmul's sizes as one family."""
    whole, budget = setup.matmul(), 200
    cases: dict[str, list[Callable[[Path], Curve]]] = {}
    for seed in setup.seeds:
        table = whole.only(random.Random(seed).sample(list(whole.times), len(whole.times)))
        cut = table.cut_at_optimum([1] * len(table.parameters))
        for title, (seen, truth) in (conditions(table, seed) | {"upper ends": (cut, cut)}).items():
            cases.setdefault(title, []).append(partial(setup.curve, seen, truth, budget, seed))
    for title, runs in cases.items():
        report(f"family, {title}", setup.tuner.each(runs), budget)


def split(table: Table, seed: int) -> tuple[list[Shape], list[Shape]]:
    """The shapes to tune, and the unseen ones. Those that differ only in a flag stay on one side."""
    extents = sorted({shape[:3] for shape in table.times})
    draws = random.Random(seed)
    chosen = set(draws.sample(extents, len(extents) // 2))
    tuned = [shape for shape in table.times if shape[:3] in chosen]
    return draws.sample(tuned, min(len(tuned), MAX_TUNED_SHAPES)), [s for s in table.times if s[:3] not in chosen]


def nearest_optimum(tuned: Table, shape: Shape) -> Config:
    def doublings(sizes: Shape) -> list[float]:
        return [math.log2(1 + size) for size in sizes]

    return tuned.best(min(tuned.times, key=lambda other: math.dist(doublings(other), doublings(shape))))


def shapes(setup: Setup) -> None:
    """Each table at a sixth of its exhaustive trials, beside the nearest optimum of an exhaustive tuner."""

    def run(table: Table, condition: str, seed: int, folder: Path) -> list[float]:
        tuned, unseen = split(table, seed)
        seen, truth = conditions(table.only(tuned), seed)[condition]
        budget = sum(map(len, seen.times.values())) // 6
        winners = {shape: config or () for shape, config in setup.tune(seen, truth, budget, seed, folder)}
        picks, expected = setup.pick(table, unseen, folder)
        peer = table.quality({shape: nearest_optimum(seen, shape) for shape in unseen})
        return [
            truth.quality(winners),
            1 / truth.slowdown(tuned[0], winners[tuned[0]]),
            table.quality(picks),
            expected,
            peer,
        ]

    for table, condition in itertools.product(setup.tables(), ["clean", "noise", "unlike"]):
        runs = setup.tuner.each([partial(run, table, condition, seed) for seed in setup.seeds])
        tuned, first, unseen, expected, peer = map(statistics.fmean, zip(*runs, strict=True))
        print(
            f"{table.name}, {condition}: tuned {tuned:.3f} (the first shape {first:.3f}); "
            f"unseen {unseen:.3f} (expected {expected:.3f}, peer {peer:.3f})",
            flush=True,
        )


def stopping(setup: Setup) -> None:
    """Each family under the default stop rules, with budget enough to measure everything."""

    def run(table: Table, condition: str, seed: int, folder: Path) -> list[float]:
        tuned = split(table, seed)[0] if len(table.sizes) > 1 else list(table.times)
        seen, truth = conditions(table.only(tuned), seed)[condition]
        steps = list(setup.tune(seen, truth, sum(map(len, seen.times.values())), seed, folder, settings=""))
        winners = {shape: config or () for shape, config in steps}
        return [len(steps) / len(tuned), truth.quality(winners), 1 / truth.slowdown(tuned[0], winners[tuned[0]])]

    for table, condition in itertools.product([*setup.tables(), setup.matmul()], ["clean", "unlike"]):
        runs = setup.tuner.each([partial(run, table, condition, seed) for seed in setup.seeds])
        trials, quality, first = map(statistics.fmean, zip(*runs, strict=True))
        print(
            f"{table.name}, {condition}: stops after {trials:.1f} trials a shape, "
            f"at {quality:.4f} (the first shape {first:.3f})",
            flush=True,
        )


def scale(setup: Setup) -> None:
    """The CPU time and the memory of the whole program, on a made-up family of 500 configurations."""
    configs = list(itertools.product([16, 32, 64, 128, 256], [16, 32, 64, 128, 256], [1, 2, 3, 4, 5], [1, 2, 4, 8]))

    def time_ms(shape: Shape, config: Config) -> float:
        (m, n, k), (rows, columns, stages, warps) = shape, config
        waves = math.ceil(math.ceil(m / rows) * math.ceil(n / columns) / 108)
        tile = (rows * columns + 48 * (rows + columns)) * (
            1 + 1 / stages + 0.1 * math.log2(rows * columns / warps / 1024) ** 2
        )
        return 0.005 + 1e-9 * waves * k * tile if (rows + columns) * stages <= 1280 else math.inf

    draws, table = random.Random(0), Table("made up", ["M", "N", "K"], ["ROWS", "COLUMNS", "STAGES", "WARPS"], {})
    for count in [100, 300, 1000]:
        sizes = [tuple(8 * round(2 ** draws.uniform(2, 11)) for _ in range(3)) for _ in range(count)]
        table = replace(table, times={shape: {config: time_ms(shape, config) for config in configs} for shape in sizes})
        before, budget = resource.getrusage(resource.RUSAGE_CHILDREN), 8 * count
        with tempfile.TemporaryDirectory() as folder:
            winners = {shape: config or () for shape, config in setup.tune(table, table, budget, 1, Path(folder))}
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(
            f"{count} shapes, {budget} trials: {1000 * seconds / budget:.1f} ms of CPU a trial, "
            f"at most {after.ru_maxrss / 1024:.0f} MiB, quality {table.quality(winners):.3f}",
            flush=True,
        )


SCORES: dict[str, Callable[[Setup], None]] = {
    score.__name__: score for score in (scale, edges, matmul, shapes, stopping)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds triton/spaces/KERNEL/SIZE.json[.gz], and shapes/*.csv[.gz]")
    parser.add_argument("scores", nargs="+", choices=SCORES)
    parser.add_argument("--seeds", type=int, default=6)
    Tuner.add_options(parser)
    options = parser.parse_args()
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    setup = Setup(Tuner(options.binary, options.measurers, options.jobs), options.data, range(1, options.seeds + 1))
    for name in options.scores:
        SCORES[name](setup)
    return 0


if __name__ == "__main__":
    sys.exit(main())
