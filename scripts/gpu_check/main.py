"""Runs the steps of scripts/gpu-check.sh. Each prints what it saw, and the exit status is 1 if any check failed."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import fault_steps
import timing_steps
import triton_steps
import tuning_steps
import tvm_steps
from harness import LIMIT_SECONDS, REPOSITORY, Check

# Those that fault the GPU come last, so that a GPU which does not recover spoils no figure. Add a step before them.
STEPS: list[Callable[[Check], None]] = [
    tuning_steps.doctor,
    timing_steps.timing,
    triton_steps.triton,
    tuning_steps.examples,
    tuning_steps.impostors,
    timing_steps.throughput,
    tvm_steps.tvm,
    fault_steps.memory,
    fault_steps.failures,
]


def main() -> int:
    names = [step.__name__ for step in STEPS]
    parser = argparse.ArgumentParser(prog="scripts/gpu-check.sh")
    parser.add_argument("binary", nargs="?", type=Path, default=REPOSITORY / "target/release/tunefleet")
    parser.add_argument("--steps", default=",".join(names), help="default: %(default)s")
    parser.add_argument("--small", action="store_true", help="tiny problems, to try the script on the test driver")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to leave the campaigns' state in")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"{options.binary} is missing; build it with `cargo build --release`, or name a built tunefleet")
    if unknown := set(options.steps.split(",")) - set(names):
        parser.error(f"there is no step {', '.join(sorted(unknown))}; the steps are {', '.join(names)}")

    if options.keep:
        if options.keep.exists():
            parser.error(f"{options.keep} exists; name a new folder, so that no earlier result is reused")
        options.keep.mkdir(parents=True)

    with tempfile.TemporaryDirectory() as scratch:
        # One GPU, so that all the times are from the same one.
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        check = Check(options.binary.resolve(), (options.keep or Path(scratch)).resolve(), options.small)
        for step in STEPS:
            if step.__name__ in options.steps.split(","):
                print(f"== {step.__name__}, at {check.seconds():.0f} s", flush=True)
                try:
                    step(check)
                except (RuntimeError, OSError, ValueError, TypeError, LookupError, subprocess.TimeoutExpired) as error:
                    check.expect(False, f"{step.__name__} did not finish: {error}")
        check.expect(check.seconds() < LIMIT_SECONDS, f"it took {check.seconds():.0f} s")
        print(
            "\n| What | Result |\n| --- | --- |", *(f"| {what} | {result} |" for what, result in check.rows), sep="\n"
        )
        return int(check.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
