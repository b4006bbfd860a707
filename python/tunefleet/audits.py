"""How many calls an audit checks. The measurer's own, for `c` and `cuda`, has the same numbers."""

import time
from collections.abc import Iterator

# By depth: the fewest calls, the most, and the seconds after which the fewest are enough.
_CALLS = {"contender": (1, 8, 0.005), "finalist": (32, 56, 1.0)}


def calls(depth: str) -> Iterator[int]:
    """Yields once for each call to check."""
    min_calls, max_calls, enough_seconds = _CALLS[depth]
    enough = time.monotonic() + enough_seconds
    for call in range(max_calls):
        if call < min_calls or time.monotonic() < enough:
            yield call
