"""The `tunefleet-triton` command. It lies outside `tunefleet.triton`, which cannot be imported without PyTorch."""

import sys


def main() -> int:
    try:
        from .triton.__main__ import main as run
    except ModuleNotFoundError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return run()
