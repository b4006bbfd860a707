#!/usr/bin/env python3
"""Measures every configuration of the CPU example's kernels, as Kernel Tuner caches for `ablation.py` to replay."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/cpu"
EVERYTHING = '[stop]\ntask_patience = "off"\ncampaign_patience = "off"\n[policy]\nsearch = "random"\nround_size = 32\n'


def measure(binary: Path, kernels: list[str]) -> list[dict[str, Any]]:
    """The trials come in a random order, so that a machine's drift does not look like a trend in the space."""
    tasks = (EXAMPLE / "campaign.toml").read_text().split("[[task]]")[1:]
    wanted = [task for task in tasks if not kernels or any(f'name = "{kernel}"\n' in task for kernel in kernels)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch, "example")))
        (folder / "campaign.toml").write_text("[[task]]".join([EVERYTHING, *wanted]))
        subprocess.run([binary, "tune", folder / "campaign.toml", "--state", scratch], check=True)
        export = subprocess.check_output([binary, "export", "--state", scratch, "--format", "trials"])
    return [json.loads(line) for line in export.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="each kernel is written to KERNEL/cpu.json here")
    parser.add_argument("kernels", nargs="*", help="all of them, unless some are named")
    parser.add_argument("--binary", type=Path, default=Path("target/release/tunefleet"))
    options = parser.parse_args()

    caches: dict[str, dict[str, Any]] = {}
    for trial in measure(options.binary, options.kernels):
        kernel, config = trial["task"], trial["config"]
        cache = caches.setdefault(kernel, {"kernel_name": kernel, "tune_params_keys": list(config), "cache": {}})
        cache["cache"][",".join(map(str, config.values()))] = config | {
            "time": trial["time_ms"] or "RuntimeFailedConfig"
        }
    for kernel, cache in caches.items():
        (options.output / kernel).mkdir(parents=True, exist_ok=True)
        (options.output / kernel / "cpu.json").write_text(json.dumps(cache))


if __name__ == "__main__":
    main()
