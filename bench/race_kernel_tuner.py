#!/usr/bin/env python3
"""Races tunefleet with Kernel Tuner on the kernels of examples/cpu, live and for equal wall time.

Needs g++, the `kernel_tuner` and `tunefleet` packages and the `tunefleet` program. Every winner is then timed again by
cpu_harness.py, which belongs to neither tuner. docs/benchmarks.md has the method.
"""

import argparse
import importlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from cpu_harness import ATOL, FLAGS, Config, Kernel, kernels
from tunefleet import tune_kernel

# Kernel Tuner runs one compiler at a time, so the second shows how much of a lead is owed to running several.
OURS = {"tunefleet": {}, "tunefleet, one compiler": {"TUNEFLEET_COMPILE_JOBS": "1"}}
# Kernel Tuner's default, and its two best in peers.json.
STRATEGIES = ["brute_force", "adaptive_tabu_greywolf", "genetic_algorithm"]
DEFAULT = "no tuning"
# Kernel Tuner's C functions must return their own time. This one warms up and batches as a `c` task does, so that
# neither tuner has the noisier samples.
TIMED = """
#include <time.h>
{source}
static double now_ms(void) {{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}}

float timed({parameters}) {{
    __typeof__({name}) *volatile kernel = {name};
    kernel({arguments});
    double start = now_ms(), spent;
    int calls = 0;
    do kernel({arguments}), calls++;
    while ((spent = now_ms() - start) < 0.5);
    return spent / calls;
}}
"""


@dataclass
class Run:
    kernel: str
    tuner: str
    seed: int
    seconds: float
    """Of the whole `tune_kernel` call."""
    trials: int
    winner: Config
    time_ms: float = float("nan")
    """The winner's, by the harness."""


class BruteForce:
    """Kernel Tuner's own refuses a `time_limit`. This one walks the space in the same order until the time is up."""

    @staticmethod
    def tune(space: Any, runner: Any, options: Any) -> list[Any]:
        return [result for result in runner.run(space.sorted_list(), options) if result is not None]


def tune(kernel: Kernel, answer: list[Any], tuner: str, seed: int, seconds: float) -> Run:
    strategy: Any
    if tuner in OURS:
        function, name, source, strategy = tune_kernel, kernel.name, kernel.source, None
    else:
        names = [f"argument_{at}" for at in range(len(answer))]
        parameters = ", ".join(f"float *{name}" for name in names)
        source = TIMED.format(source=kernel.source, name=kernel.name, parameters=parameters, arguments=", ".join(names))
        function, name = importlib.import_module("kernel_tuner").tune_kernel, "timed"
        strategy = BruteForce if tuner == "brute_force" else tuner
        # Its strategies draw from these, whatever its `seed` is.
        random.seed(seed)
        np.random.seed(seed)
    arguments = kernel.arguments()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), mock.patch.dict(os.environ, OURS.get(tuner, {})):
        started = time.monotonic()
        results, env = function(
            name,
            source,
            1,
            arguments,
            kernel.parameters,
            restrictions=kernel.constraints or None,
            answer=answer,
            atol=ATOL,
            lang="C",
            compiler_options=FLAGS,
            strategy=strategy,
            strategy_options={"time_limit": seconds},
            seed=seed,
            quiet=True,
        )
        spent = time.monotonic() - started
    tried = {tuple(result[key] for key in kernel.parameters) for result in results}
    winner = {key: int(env["best_config"][key]) for key in kernel.parameters}
    print(f"{kernel.name}, seed {seed}, {tuner}: {len(tried)} trials in {spent:.1f} s", file=sys.stderr)
    return Run(kernel.name, tuner, seed, spent, len(tried), winner)


def race(kernel: Kernel, seeds: int, seconds: float, rounds: int) -> list[Run]:
    runs, answer = [Run(kernel.name, DEFAULT, 0, 0, 0, kernel.default)], kernel.answer()
    for seed in range(1, seeds + 1):
        ours = [tune(kernel, answer, tuner, seed, seconds) for tuner in OURS]
        # tunefleet's start and its finals lie outside its `time_limit`, so Kernel Tuner is given that time too.
        equal = max(run.seconds for run in ours)
        runs += ours + [tune(kernel, answer, strategy, seed, equal) for strategy in STRATEGIES]
    for run, time_ms in zip(runs, kernel.times_ms([run.winner for run in runs], rounds), strict=True):
        run.time_ms = time_ms
    return runs


def table(raced: list[Kernel], runs: list[Run]) -> str:
    """For each tuner, its winners' mean time and their range, and the weighted sum of the means."""
    header = ["Tuner", "Seconds", "Trials", *(f"`{kernel.name}`, µs" for kernel in raced), "Model, ms"]
    rows = [header, ["---"] * len(header)]
    for tuner in [DEFAULT, *OURS, *STRATEGIES]:
        own, model_ms = [run for run in runs if run.tuner == tuner], 0.0
        seconds, trials = statistics.fmean(run.seconds for run in own), statistics.fmean(run.trials for run in own)
        row = [tuner, f"{seconds:.1f}", f"{trials:.0f}"]
        for kernel in raced:
            times = [1e3 * run.time_ms for run in own if run.kernel == kernel.name]
            row.append(f"{statistics.fmean(times):.0f}" + f" ({min(times):.0f}-{max(times):.0f})" * (len(times) > 1))
            model_ms += kernel.weight * statistics.fmean(times) / 1e3
        rows.append([*row, f"{model_ms:.1f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    known = {kernel.name: kernel for kernel in kernels()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=list(known), default=list(known))
    parser.add_argument("--seconds", type=float, default=5, help="tunefleet's `time_limit` for one kernel")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=41, help="the harness's samples of each winner")
    parser.add_argument("--json", type=Path, help="a file for every run")
    options = parser.parse_args()

    # Kernel Tuner warns of each C kernel that it has no block size.
    warnings.filterwarnings("ignore", "None of the tunable parameters specify thread block dimensions")
    raced = [known[name] for name in options.kernels]
    runs = [run for kernel in raced for run in race(kernel, options.seeds, options.seconds, options.rounds)]
    if options.json:
        options.json.write_text(json.dumps(list(map(asdict, runs)), indent=1))
    print(table(raced, runs))


if __name__ == "__main__":
    main()
