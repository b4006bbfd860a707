"""The files of this package that are sent to measurers, so that it need not be installed there."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def package_files(*patterns: str) -> dict[str, Path]:
    """The files that match, such as `*.py`, under their paths on a measurer, and the one that keeps them out of ids."""
    found = [path for pattern in (*patterns, "pinned-ids.txt") for path in sorted(_FOLDER.glob(pattern))]
    return {f"tunefleet/{path.relative_to(_FOLDER).as_posix()}": path for path in found}
