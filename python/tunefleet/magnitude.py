"""The scale of a kernel's output, for absolute tolerances. It is sent to measurers, so it needs only NumPy."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

# Masks are negative and at least this large, as -100 and -1e4 are, or else larger than real values get.
_MIN_NEGATIVE_MASK, _MIN_POSITIVE_MASK = 50, 1e8
# In an output of fewer elements, large values may stand apart by chance.
_MIN_MASKED_ELEMENTS = 16
# The least ratio between a sentinel and the largest real value.
_MIN_GAP = 2
# An output may hold several, as where two masks add up.
_MAX_SENTINELS = 4


def typical_magnitude(array: Array) -> float:
    """The median magnitude of the real values, which scales the absolute tolerance.

    Most of an output can be a mask such as -1e9. So where the median looks like a sentinel, and a gap parts it from
    smaller values, those are used in its place. The measurer has the same rule for `c` and `cuda`.
    """
    values = array.astype(np.float64).ravel()
    has_zeros, values = (values == 0).any(), values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return 0.0
    for _ in range(_MAX_SENTINELS):
        magnitudes = np.sort(np.abs(values))
        half = magnitudes.size // 2
        middle = magnitudes[half]
        if not _is_sentinel(values, middle):
            return float(middle)
        # An additive mask has only zeros beside it, which count as ones since they say nothing of the scale.
        below = np.concatenate([[1.0 if has_zeros else np.inf], magnitudes[:half]])
        above = magnitudes[: half + 1]
        # Values thin out towards zero, so the further below the middle a step lies, the wider it must be to count.
        gaps = np.flatnonzero(above >= below * np.maximum(_MIN_GAP, middle / above))
        if not gaps.size:
            break
        if gaps[-1] == 0:
            return 1.0
        values = values[np.abs(values) < above[gaps[-1]]]
    return float(np.median(np.abs(values)))


def _is_sentinel(values: Array, middle: float) -> bool:
    """Whether a quarter of the values have the median magnitude, or their larger half is masks."""
    equal, larger = np.count_nonzero(np.abs(values) == middle), values[np.abs(values) >= middle]
    are_masks = ((larger < -_MIN_NEGATIVE_MASK) | (larger >= _MIN_POSITIVE_MASK)).all()
    return bool(equal >= max(2, values.size / 4) or (values.size >= _MIN_MASKED_ELEMENTS and are_masks))
