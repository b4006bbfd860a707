#!/usr/bin/env python3
"""Measures the CPU example's `gemm` on many shapes, as a table for `families.py` to replay."""

import argparse
import csv
import itertools
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from cpu_spaces import EVERYTHING, EXAMPLE

SIZES = {"M": [24, 48, 96, 192], "N": [192, 384, 768], "K": [48, 96, 192, 384, 768]}
SHAPES = 24
TASK = """
[[task]]
name = "gemm"
backend = "c"
source = "gemm.c"
kernel = "gemm"
shapes = "shapes.csv"
constraints = ["ROWS * VECTORS <= 24"]
default = { ROWS = 1, VECTORS = 4, LANES = 8, COLUMN_FIRST = 0 }
arguments = [
  { name = "a", type = "f32", length = "M * K", fill = "random" },
  { name = "b", type = "f32", length = "K * N", fill = "random" },
  { name = "c", type = "f32", length = "M * N", access = "write" },
]
[task.parameters]
ROWS = [1, 2, 4, 6, 8]
VECTORS = [1, 2, 3, 4]
LANES = [8, 16]
COLUMN_FIRST = [0, 1]
BLOCK_K = [48]
UNROLL_K = [1]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the CSV file to write, as DATA/shapes/NAME.csv")
    parser.add_argument("--binary", type=Path, default=Path("target/release/tunefleet"))
    options = parser.parse_args()

    shapes = random.Random(0).sample(list(itertools.product(*SIZES.values())), SHAPES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch, "example")))
        (folder / "shapes.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [SIZES, *shapes]))
        (folder / "campaign.toml").write_text(EVERYTHING + TASK)
        status = subprocess.check_output(
            [options.binary, "tune", folder / "campaign.toml", "--state", scratch, "--json"]
        )
        trials = subprocess.check_output([options.binary, "export", "--state", scratch, "--format", "trials"])
    sizes = {task["name"]: [task["sizes"][name] for name in SIZES] for task in json.loads(status)["tasks"]}
    rows = list(map(json.loads, trials.splitlines()))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with options.output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"size:{name}" for name in SIZES), *rows[0]["config"], "time_ms"])
        writer.writerows([*sizes[row["task"]], *row["config"].values(), row["time_ms"] or "inf"] for row in rows)


if __name__ == "__main__":
    main()
