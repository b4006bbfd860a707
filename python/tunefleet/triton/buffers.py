"""Finds the memory that a launch's tensors cover, and copies it. Tensors that overlap share one buffer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from .shapes import ALIGNMENT

_SAMPLED_ELEMENTS = 1 << 16


@dataclass
class Buffer:
    tensor: Any
    """The one that starts it, whose type its content is taken to have."""
    names: list[str]
    start: int
    end: int

    @property
    def size_bytes(self) -> int:
        return self.end - self.start

    def describe(self) -> dict[str, Any]:
        element_type = str(self.tensor.dtype).removeprefix("torch.")
        layout = {"bytes": self.size_bytes, "misalignment": self.start % ALIGNMENT}
        return {"names": self.names, "type": element_type, **layout}

    def content(self) -> bytes:
        return _to_bytes(self._elements())

    def sample(self) -> bytes:
        """Elements from all over it, the same on every call."""
        elements = self._elements()
        places = torch.randint(
            len(elements), (_SAMPLED_ELEMENTS,), generator=torch.Generator().manual_seed(0), device="cpu"
        )
        return _to_bytes(elements[places.to(elements.device)])

    def _elements(self) -> Any:
        """A row of bytes for each element."""
        storage, width = self.tensor.untyped_storage(), self.tensor.element_size()
        empty = torch.empty(0, dtype=torch.uint8, device=self.tensor.device)
        return empty.set_(storage, self.start - storage.data_ptr(), (self.size_bytes // width, width), (width, 1))


class Buffers:
    """In the order of the arguments, so that the same launch at other addresses gives the same buffers."""

    def __init__(self, tensors: Iterable[tuple[str, Any]]) -> None:
        named = [(name, tensor) for name, tensor in tensors if tensor.numel()]
        merged: list[Buffer] = []
        for name, tensor in sorted(named, key=lambda pair: pair[1].data_ptr()):
            start, end = _span(tensor)
            if merged and start < merged[-1].end:
                merged[-1].names.append(name)
                merged[-1].end = max(merged[-1].end, end)
            else:
                merged.append(Buffer(tensor, [name], start, end))
        order = [name for name, _ in named]
        self.all = sorted(merged, key=lambda buffer: min(map(order.index, buffer.names)))

    def locate(self, tensor: Any) -> tuple[int, int] | None:
        if tensor.numel() and tensor.layout == torch.strided and type(tensor).__name__ != "FakeTensor":
            start, end = _span(tensor)
            for place, buffer in enumerate(self.all):
                if buffer.start <= start and end <= buffer.end:
                    return place, start - buffer.start
        return None


def _span(tensor: Any) -> tuple[int, int]:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _to_bytes(elements: Any) -> bytes:
    return bytes(elements.cpu().numpy().tobytes())
