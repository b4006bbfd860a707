"""What tells one launch of a kernel from another, both when it is recorded and in production."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from . import configs, encoding
from .kernels import Call, Kernel

ELEMENTS, LAYOUT = "tensor_elements", "tensor_layout"

# Triton compiles another binary for a pointer that is not a multiple of this.
ALIGNMENT = 16
# These change with every step of a training run, and change no time.
_RANDOM_STATE = re.compile("seed|philox", re.IGNORECASE)


@dataclass(frozen=True)
class Shape:
    numbers: dict[str, int]
    """The integer arguments, and each tensor's dimensions (`x.shape.0`) and strides."""
    layout: str
    """A hash of all else that decides which code runs: types, alignment, flags, and what is None."""
    sizes: dict[str, int | str]
    """What the search and the dispatch rule see: fewer numbers, since most repeat each other."""


class Shapes:
    """Reads the launches of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        random_state = {name for name in kernel.arg_names if _RANDOM_STATE.search(name)}
        self._random_state = random_state - kernel.constexprs

    def signature(self, call: Call) -> Hashable:
        """Equal for launches of one shape. This runs for every launch in production, so it is kept short."""
        parts: list[Hashable] = []
        pointers = set()
        for name, value in self._kernel.named(call).items():
            kind = type(value)
            if kind is int:
                parts.append(name if name in self._random_state else value)
            elif isinstance(value, torch.Tensor):
                pointer = value.data_ptr()
                pointers.add(pointer)
                parts += (value.dtype, value.shape, value.stride(), pointer % ALIGNMENT)
            elif kind is bool or value is None:
                parts.append(value)
            elif name == "grid":
                parts.append(callable(value))
            elif kind is float and name not in self._kernel.constexprs:
                parts.append(value != 0)
            else:
                parts.append(_hashable(value))
        return (*parts, len(pointers), *call.kwargs)

    def shape(self, call: Call) -> Shape:
        numbers: dict[str, int] = {}
        sizes: dict[str, int | str] = {}
        layout: dict[str, object] = {"grid": callable(call.kwargs["grid"])}
        pointers, elements = set(), 0
        for argument, given in self._kernel.named(call).items():
            if argument in ("grid", "warmup") or (argument in self._random_state and type(given) is int):
                continue
            for name, value in leaves(argument, given):
                if isinstance(value, torch.Tensor):
                    numbers |= {f"{name}.shape.{axis}": size for axis, size in enumerate(value.shape)}
                    numbers |= {f"{name}.stride.{axis}": step for axis, step in enumerate(value.stride())}
                    layout[name] = [str(value.dtype), _innermost_axis(value), value.data_ptr() % ALIGNMENT == 0]
                    pointers.add(value.data_ptr())
                    elements += value.numel()
                elif type(value) is int:
                    numbers[name] = value
                    is_size = argument in self._kernel.arg_names and "stride" not in name.lower() and name.isascii()
                    if is_size and value in configs.INTEGERS:
                        sizes[name] = value
                elif type(value) is float and argument not in self._kernel.constexprs:
                    layout[name] = value != 0
                else:
                    layout[name] = configs.plain(value)
        code = encoding.digest([layout, len(pointers)])[:8]
        return Shape(numbers, code, {**sizes, ELEMENTS: elements, LAYOUT: code})


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors and scalars in an argument, each with a name that is an identifier."""
    if isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from leaves(f"{name}_{position}", item)
    elif isinstance(value, TensorWrapper):
        yield from ((name, value.base), (f"{name}_type", value.dtype))
    elif isinstance(value, TensorDescriptor):
        # Its block shape is left out, since a configuration's hook sets that.
        yield name, value.base
        yield from leaves(f"{name}_shape", value.shape)
        yield from leaves(f"{name}_strides", value.strides)
    else:
        yield name, value


def _hashable(value: Any) -> Hashable:
    if type(value) is str:
        return value
    return tuple(
        (item.dtype, item.shape, item.stride(), item.data_ptr() % ALIGNMENT)
        if isinstance(item, torch.Tensor)
        else str(configs.plain(item))
        for _, item in leaves("", value)
    )


def _innermost_axis(tensor: Any) -> int:
    """Counted from the end, so that it is 0 for a contiguous tensor and 1 for a transposed one."""
    axes = list(zip(tensor.shape, tensor.stride(), strict=True))[::-1]
    return next((axis for axis, (size, step) in enumerate(axes) if step == 1 or (size == 1 and axis == 0)), -1)
