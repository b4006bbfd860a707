"""Compares the default allocator with Ansor's rule, by replaying a whole-model TVM trace under `what-if`."""

import csv
import json
import math
import tempfile
from pathlib import Path

from campaigns import Tuner

ANSOR_ROUND_TRIALS = 64
AS_ANSOR = ["--allocator", "gradient", "--round-size", str(ANSOR_ROUND_TRIALS), "--task-patience", "off"]
#: A replay has arrived once its latency is within this factor of the one that Ansor's rule ends with.
NEAR_FINAL = 1.02


def compare_with_ansor(tuner: Tuner, path: Path) -> tuple[float, float]:
    """The trials that Ansor's rule needs to arrive over the default's, and the default's relative loss at its end."""
    rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    weighted_us: dict[str, list[float]] = {}
    for row in rows:
        weighted_us.setdefault(row["task"], []).append(float(row["weight"]) * float(row["latency_us"] or "inf"))
    # Ansor's rule needs a time from each task's first round, so tasks without one are left out of both replays.
    weighted_us = {task: times for task, times in weighted_us.items() if min(times[:ANSOR_ROUND_TRIALS]) < math.inf}

    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row for row in rows if row["task"] in weighted_us)
        file.flush()
        theirs, ours = (_replay(tuner, file.name, options, weighted_us) for options in (AS_ANSOR, []))

    final_us = theirs[-1][1]
    their_trials, our_trials = (
        next((trials for trials, latency_us in steps if latency_us <= NEAR_FINAL * final_us), math.inf)
        for steps in (theirs, ours)
    )
    return their_trials / our_trials, ours[-1][1] / final_us - 1


def _replay(
    tuner: Tuner, path: str, options: list[str], weighted_us: dict[str, list[float]]
) -> list[tuple[int, float]]:
    """The trials spent and the model's latency after each round that `what-if` deals out."""
    best_us, used, steps = dict.fromkeys(weighted_us, math.inf), dict.fromkeys(weighted_us, 0), []
    for dealt in json.loads(tuner.run("what-if", path, *options, "--json"))["rounds"]:
        task = dealt["task"]
        times = weighted_us[task][used[task] : used[task] + dealt["trials"]]
        best_us[task] = min([best_us[task], *times])
        used[task] += len(times)
        steps.append((sum(used.values()), sum(best_us.values())))
    return steps
