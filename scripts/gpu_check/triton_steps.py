"""Races tunefleet against Triton's own autotuner, on the model in examples/triton."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness import COMMAND_LIMIT_SECONDS, REPOSITORY, Check

# Two runs of one model differ by about this much.
SAME_LATENCY = 0.02
GOAL_PART_OF_TIME = 0.2
MAX_ERROR = 0.01


def triton(check: Check) -> None:
    if not all(map(importlib.util.find_spec, ["torch", "triton"])):
        print(f"skipped: {sys.executable} lacks PyTorch or Triton", flush=True)
        return
    stock = contest(check, "autotuner")
    check.figure(
        stock["error"] < MAX_ERROR, "Triton's autotuner", f"{stock['latency_ms']:.4g} ms after {stock['seconds']:.1f} s"
    )
    wider_budget = ["--trials", "130"] if check.is_small else ["--wall-time", f"{stock['seconds']:.0f}s"]
    for what, flags in [("the kernels' own lists", ["--own"]), ("wider spaces", wider_budget)]:
        ours = contest(check, "tunefleet", *flags)
        latency, time = ours["latency_ms"] / stock["latency_ms"], ours["seconds"] / stock["seconds"]
        result = f"{latency:.3f} of its latency, in {time:.2f} of its time, with {ours['gpu_seconds']:.1f} GPU s"
        result += f" (recording {ours['recording_seconds']:.1f} s, tuning {ours['tuning_seconds']:.1f} s)"
        if "--own" in flags:
            result += f"; the goal of {GOAL_PART_OF_TIME} is {'met' if time <= GOAL_PART_OF_TIME else 'missed'}"
        # The interpreter's times are noise.
        check.figure(latency <= 1 + SAME_LATENCY or check.is_small, f"`tunefleet.triton`, on {what}", result)
        check.expect(ours["error"] < MAX_ERROR, f"the tuned model is off by {ours['error']:.2g}")
        check.expect(not ours["faults"], f"no trial is wrong, crashes or hangs: {ours['faults']}")


def contest(check: Check, *arguments: str) -> Any:
    """Each contestant has a process of its own, and starts with nothing compiled."""
    check.campaigns += 1
    folder = check.folder / f"triton-{check.campaigns}"
    folder.mkdir()
    paths = [REPOSITORY / "python", REPOSITORY / "examples" / "triton", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "TUNEFLEET_BIN": str(check.binary),
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "TRITON_CACHE_DIR": str(folder / "cache"),
    }
    command = [sys.executable, "-B", str(Path(__file__).with_name("triton_contestant.py")), *arguments]
    limit = min(COMMAND_LIMIT_SECONDS, check.seconds_left())
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=limit)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])
