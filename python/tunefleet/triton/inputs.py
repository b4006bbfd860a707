"""Further contents for a launch's float buffers. Integers stay as recorded, since they may be indices or masks."""

from typing import Any

import torch

from .comparison import magnitude, widened
from .problem import bits

PROBES = ("other numbers of the same signs", "numbers of both signs", "small where it updates", "negative numbers")
BOTH_SIGNS, SMALL_UPDATED, NEGATIVE = 1, 2, 3

# A rounding error of a type with more digits than this is lost in the kernel's own.
_MIN_PERTURBATION = 2.0**-20
# An optimiser's step may be lost in a weight's last bit, but not once the weight is smaller by this many bits.
_SHRINK_BITS = 8


def poison(content: Any) -> Any:
    """All bits set is NaN in every float type that has a negative NaN."""
    return torch.full_like(bits(content), -1).view(content.dtype)


def is_constant(content: Any) -> bool:
    return bool((bits(content) == bits(content)[0]).all())


def scrambled(content: Any, seed: int) -> Any:
    """Differs in nearly every element, so that any write shows."""
    values = widened(content)
    fresh = _uniform(values, seed, 0.5, 1.0)
    is_usable = values.isfinite() & (values != 0)
    return torch.where(is_usable, values * fresh, fresh * (magnitude(content) or 1.0)).to(content.dtype)


def scattered(content: Any, seed: int) -> Any:
    """Also of many magnitudes, so that an update shows however small it is beside what it is added to."""
    values = widened(scrambled(content, seed))
    return (values * _uniform(values, seed + 1, -2 * _SHRINK_BITS, 0.0).exp2()).to(content.dtype)


def shrunk(content: Any) -> Any:
    return (widened(content) * 2.0**-_SHRINK_BITS).to(content.dtype)


def probe(content: Any, number: int, seed: int) -> Any:
    """No larger than the recorded numbers. Zeros and infinities stay, since they are often padding or a mask."""
    values = widened(content)
    fresh = values * _uniform(values, seed, 0.5, 1.0)
    if not bool(values.any()):
        fresh = _uniform(values, seed, 0.0, 1.0)
    if number == BOTH_SIGNS:
        fresh = fresh * _uniform(values, seed + 1, -1.0, 1.0).sign()
    elif number == NEGATIVE:
        fresh = -fresh.abs()
    return torch.where(values.isfinite(), fresh, values).to(content.dtype)


def perturbed(content: Any, seed: int) -> Any:
    """Off by a rounding error. The elements of 8-bit types are exact inputs, and stay."""
    if content.element_size() == 1:
        return content
    error = torch.finfo(content.dtype).eps
    values = widened(content)
    error = error if content.dtype == torch.float64 else max(error, _MIN_PERTURBATION)
    return (values * (1 + _uniform(values, seed, -error, error))).to(content.dtype)


def _uniform(like: Any, seed: int, low: float, high: float) -> Any:
    return torch.empty_like(like).uniform_(low, high, generator=torch.Generator(like.device).manual_seed(seed))
