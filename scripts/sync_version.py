#!/usr/bin/env python3
"""Copies the version in the root Cargo.toml to the files whose formats cannot refer to it."""

import argparse
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: For each file, a pattern for the text that stands just before each copy of the version.
COPIES = {
    "python/pyproject.toml": r'^version = "',
    "charts/tunefleet/Chart.yaml": r'^version: |^appVersion: "',
    "compose.yaml": r"image: tunefleet-[\w-]+:",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and exit with 1 if a copy differs")
    is_check = parser.parse_args().check
    version = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["workspace"]["package"]["version"]
    stale = []
    for name, prefix in COPIES.items():
        old = (ROOT / name).read_text(encoding="utf-8")
        new, count = re.subn(rf'({prefix})[^"\s]+', rf"\g<1>{version}", old, flags=re.MULTILINE)
        if count == 0:
            sys.exit(f"{name} holds no version; update COPIES in {Path(__file__).name}")
        if new != old and is_check:
            stale.append(name)
        elif new != old:
            (ROOT / name).write_text(new, encoding="utf-8")
    for name in stale:
        print(f"{name} is not at version {version}; run scripts/sync_version.py", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
