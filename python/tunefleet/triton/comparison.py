"""Compares one buffer with its right content, on the device. The rules are those of `c` and `cuda` tasks."""

from collections.abc import Iterable
from typing import Any

import torch

from ..magnitude import typical_magnitude
from .problem import bits, is_float

_TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 2e-2}
_BYTE_FLOAT_TOLERANCE = 0.25
# How often an updated element may have been rounded on the way, as by several atomic additions. A judgement.
_ROUNDINGS = 8
_SAMPLED_ELEMENTS = 1 << 16
# Bounds the temporary tensors, whatever the size of an output.
_CHUNK_ELEMENTS = 1 << 24


def tolerance_of(output: Any, buffers: Iterable[Any], rounds_to_tf32: bool) -> float:
    """Kernels round intermediate values to their inputs' type, so a 16-bit input limits a 32-bit output too."""
    types = {output.dtype, *(buffer.dtype for buffer in buffers if buffer.dtype in _TOLERANCES)}
    if rounds_to_tf32 and torch.float32 in types:
        # TF32 has as many digits as this.
        types.add(torch.float16)
    return max(_TOLERANCES.get(element_type, _BYTE_FLOAT_TOLERANCE) for element_type in types)


def widened(tensor: Any) -> Any:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def magnitude(tensor: Any) -> float:
    """Of a sample, whose odd step keeps it from falling on one column."""
    step = max(1, len(tensor) // _SAMPLED_ELEMENTS) | 1
    return typical_magnitude(widened(tensor[::step]).cpu().numpy())


class RightContent:
    """On a probe, elements that are not finite are outside the kernel's domain, and are skipped."""

    def __init__(self, wanted: Any, relative: float, is_probe: bool, start: Any = None) -> None:
        """With the `start` of a buffer that is updated in place, the update is held to the tolerance too."""
        self.wanted, self._relative, self._is_probe = wanted, relative, is_probe
        self._absolute = relative * magnitude(wanted) if is_float(wanted) else 0.0
        self._slack: Any = None
        self._start = start if is_float(wanted) else None
        if self._start is not None:
            self._update_absolute = relative * magnitude(widened(wanted) - widened(start))

    def widen(self, perturbed: Any) -> None:
        """Takes the reference's output for inputs that differ by a rounding error. No candidate is held to less."""
        if is_float(self.wanted):
            moved = (widened(perturbed) - widened(self.wanted)).abs().nan_to_num(nan=0.0)
            moving = moved[moved > 0]
            # An element may have been unmoved by chance, so each gets the median's room too.
            slack = 2 * (moved + (moving.median() if len(moving) else 0.0))
        else:
            slack = (perturbed != self.wanted).float()
        self._slack = slack if self._slack is None else torch.maximum(self._slack, slack)

    def fault(self, got: Any) -> str | None:
        """What is wrong, as in `[63] is unwritten, but should be 0.81`."""
        if torch.equal(bits(got), bits(self.wanted)):
            return None
        for start in range(0, len(got), _CHUNK_ELEMENTS):
            part = slice(start, start + _CHUNK_ELEMENTS)
            wrong = self._mismatches(got, part)
            if bool(wrong.any()):
                first = start + int(wrong.byte().argmax())
                found, wanted = (_number(tensor[first]) for tensor in (got, self.wanted))
                found = "unwritten or NaN" if found == "nan" else found
                return f"[{first}] is {found}, but should be {'left alone, or NaN' if wanted == 'nan' else wanted}"
        return None

    def _mismatches(self, whole: Any, part: slice) -> Any:
        slack = 0.0 if self._slack is None else self._slack[part]
        if not is_float(whole):
            return (whole[part] != self.wanted[part]) & (slack == 0)
        got, wanted = widened(whole[part]), widened(self.wanted[part])
        allowed = self._absolute + self._relative * wanted.abs()
        if self._start is not None:
            update = (wanted - widened(self._start[part])).abs()
            rounding = _ROUNDINGS * torch.finfo(whole.dtype).eps * wanted.abs()
            allowed = torch.fmin(allowed, self._update_absolute + self._relative * update + rounding)
        is_close = (got - wanted).abs() <= allowed + slack
        is_same = (got == wanted) | (got.isnan() & wanted.isnan()) | self._is_probe
        return ~torch.where(wanted.isfinite(), is_close, is_same)


def _number(element: Any) -> str:
    return f"{widened(element).item():.6g}" if is_float(element) else str(element.item())
