#!/usr/bin/env python3
"""Copies the version in the root Cargo.toml, and the package's requirements, to files that cannot refer to them."""

import argparse
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: For each file, a pattern for the text that stands just before each copy of the version.
COPIES = {
    "Cargo.toml": r'^tunefleet.*, version = "=',
    "pyproject.toml": r'^version = "',
    "python/pyproject.toml": r'^version = "',
    "charts/tunefleet/Chart.yaml": r'^version: |^appVersion: "',
    "compose.yaml": r"image: tunefleet-[\w-]+:",
}
#: Patterns for the parts of python/pyproject.toml that the root's repeats. The table ends at an empty line.
REQUIREMENTS = [r"^requires-python = .*", r"^tunefleet-triton = .*", r"^\[project\.optional-dependencies]\n(?:.+\n)+"]


def with_requirements(text: str) -> str:
    """The root's pyproject.toml, with the requirements of the one in python/."""
    source = (ROOT / "python/pyproject.toml").read_text(encoding="utf-8")
    for pattern in REQUIREMENTS:
        (old,), (new,) = (re.findall(pattern, file, flags=re.MULTILINE) for file in (text, source))
        text = text.replace(old, new)
    return text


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
        if name == "pyproject.toml":
            new = with_requirements(new)
        if new != old and is_check:
            stale.append(name)
        elif new != old:
            (ROOT / name).write_text(new, encoding="utf-8")
    for name in stale:
        print(
            f"{name} has an outdated copy of the version or a requirement; run scripts/sync_version.py", file=sys.stderr
        )
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
