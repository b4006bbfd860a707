"""A recorded launch on a measurer: its kernel, its arguments in guarded memory, and its configurations."""

import functools
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from ..resident import CompileError
from . import configs, decoding, stores
from .kernels import Call, Kernel

_GUARD_BYTES = 64 << 10
# Finite, so that a read out of bounds whose value is then masked does no harm, as it does none in the program.
_FLOAT_GUARD = 0.75
_KEPT_KERNELS = 256
_VOTERS = 3

_INTEGER_TYPES = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_float(tensor: Any) -> bool:
    """PyTorch cannot compute with packed 4-bit floats, so they count as integers."""
    return bool(tensor.is_floating_point()) and "float4" not in str(tensor.dtype)


def bits(tensor: Any) -> Any:
    return tensor.view(_INTEGER_TYPES[tensor.element_size()])


class Memory:
    """One buffer, between two guard zones."""

    def __init__(self, description: Mapping[str, Any], device: Any) -> None:
        self.name = "/".join(description["names"])
        element_type = getattr(torch, description["type"])
        start, size = _GUARD_BYTES + description["misalignment"], description["bytes"]
        size += -size % element_type.itemsize
        whole = torch.empty(start + size + _GUARD_BYTES, dtype=torch.uint8, device=device)
        self.bytes = whole[start : start + size]
        self.elements = self.bytes.view(element_type)
        if not is_float(self.elements):
            self.elements = bits(self.elements)
        self._guards = [whole[:start].view(self.elements.dtype), whole[start + size :].view(self.elements.dtype)]
        self._guard = torch.tensor([_FLOAT_GUARD if is_float(self.elements) else 1]).to(device, self.elements.dtype)

    def fill(self, elements: Any) -> None:
        self.elements.copy_(elements)
        for guard in self._guards:
            guard.copy_(self._guard.expand(len(guard)))

    def is_guard_intact(self) -> bool:
        return not any(bool((bits(guard) != bits(self._guard)).any()) for guard in self._guards)


class Problem:
    """On the device `meta` it has no content, and serves to compile."""

    def __init__(self, folder: Path, device: Any) -> None:
        (path,) = (folder / "launches").iterdir()
        self._folder, self._launch, self.key = folder, json.loads(path.read_bytes()), path.stem
        self.kernel_key: str = self._launch["kernel"]
        self.kernel, self.source, stored = _kernel((folder / "kernels" / f"{self.kernel_key}.json").read_text())
        self.options: dict[str, Any] = self._launch["options"]
        self.memory = [Memory(description, device) for description in self._launch["buffers"]]
        self.scratch, self.maybe_stored = self._places_of(self.options["scratch"]), self._places_of(stored)
        buffers = [memory.bytes for memory in self.memory]
        decoded = {name: decoding.decode(document, buffers) for name, document in self._launch["documents"].items()}
        args, keywords = decoded["arguments"]
        self.call = Call(args, {**keywords, "grid": decoded["grid"], "warmup": False})
        self.own: list[Any] = decoded["configs"]
        self.reference = decoded.get("reference")

    def _places_of(self, arguments: Collection[str]) -> set[int]:
        """A tuple's tensors are named after it, as in `outputs_0`."""
        names = [description["names"] for description in self._launch["buffers"]]
        return {
            place
            for place, own in enumerate(names)
            if any(name in arguments or re.sub(r"(_\d+)+$", "", name) in arguments for name in own)
        }

    @property
    def size_bytes(self) -> int:
        return sum(len(memory.bytes) for memory in self.memory)

    def config(self, values: Mapping[str, Any]) -> Any:
        if self.kernel.autotuner is None:
            return configs.of_plain_kernel(values)
        return configs.resolve(values, [*self.own, *self.kernel.configs])

    def refuse_pruned(self, config: Any) -> None:
        if not any(config is own for own in self.own) and not self.kernel.allows(config, self.call):
            raise CompileError("the kernel's `early_config_prune` rules it out for this launch")

    def voters(self) -> tuple[list[Any], int]:
        """The own configurations in the order in which they vote on the right output, and how many vote at first.

        Those from the list's ends and middle go first, since neighbours are the likeliest to share a fault.
        """
        places = dict.fromkeys([0, len(self.own) - 1, len(self.own) // 2, *range(len(self.own))])
        return [self.own[place] for place in places], 0 if self.reference else _VOTERS

    def recorded_contents(self) -> list[Any]:
        contents: list[Any] = []
        for description, memory in zip(self._launch["buffers"], self.memory, strict=True):
            elements = memory.elements
            stored = bytearray((self._folder / "tensors" / description["content"]).read_bytes())
            stored += bytes(0 if description["is_sample"] else len(memory.bytes) - len(stored))
            content = bits(torch.frombuffer(stored, dtype=elements.dtype)).to(elements.device)
            if description["is_sample"]:
                generator = torch.Generator(elements.device).manual_seed(len(contents))
                shape = (len(elements),)
                content = content[
                    torch.randint(len(content), shape, generator=generator, device=elements.device, dtype=torch.int32)
                ]
            contents.append(content.view(elements.dtype))
        return contents


@functools.lru_cache(maxsize=_KEPT_KERNELS)
def _kernel(text: str) -> tuple[Kernel, str, set[str]]:
    """All shapes share one object, and with it the binaries that Triton has loaded.

    Also gives its whole source, and the arguments that it may store through.
    """
    document = json.loads(text)
    source = "\n".join(function["source"] for function in document["functions"])
    return Kernel.from_document(document), source, stores.stored_arguments(document["functions"])
