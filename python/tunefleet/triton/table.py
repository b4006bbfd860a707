"""Reads the Triton section of a dispatch file, and ranks the configurations for a launch."""

import contextlib
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..dispatch import Dispatch
from ..errors import DispatchError
from . import configs
from .configs import Values
from .kernels import Call, Kernel
from .shapes import Shape, Shapes

SECTION, VERSION = "triton", 1


@dataclass(frozen=True)
class _TunedShape:
    family: str
    weight: float
    layout: str
    numbers: dict[str, int]
    winner: str
    best_own: str | None
    right: frozenset[str]
    wrong: frozenset[str]

    def distance(self, shape: Shape) -> tuple[bool, float]:
        shared = [(number, shape.numbers[name]) for name, number in self.numbers.items() if name in shape.numbers]
        return self.layout != shape.layout, sum(abs(math.log((abs(a) + 1) / (abs(b) + 1))) for a, b in shared)


class Table:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._dispatch = os.fspath(path), Dispatch.load(path)
        document = json.loads(Path(path).read_bytes())
        try:
            section = document[SECTION]
            if section["version"] > VERSION:
                raise DispatchError(f"{self.path}: it is from a later release; upgrade tunefleet")
            self.gpu: str = section["gpus"].get(self._dispatch.device, self._dispatch.device)
            self.names = {kernel["name"] for kernel in section["kernels"].values()}
            self._shapes = {fingerprint: _read_shapes(kernel) for fingerprint, kernel in section["kernels"].items()}
            self._sizes = {name: list(family["sizes"]) for name, family in document["families"].items()}
        except DispatchError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            fault = "its Triton section is damaged" if SECTION in document else "it names no Triton kernel"
            raise DispatchError(f"{self.path}: {fault}; use the dispatch.json of `tunefleet.triton.tune`") from None

    def has(self, kernel: Kernel) -> bool:
        return kernel.fingerprint in self._shapes

    def rank(self, kernel: Kernel, shapes: Shapes, call: Call, own: list[Any]) -> list[Any]:
        """The configurations for a launch, the best first. `own` are those that Triton would choose among."""
        tuned, shape = self._shapes[kernel.fingerprint], shapes.shape(call)
        same = [other for other in tuned if (other.layout, other.numbers) == (shape.layout, shape.numbers)]
        wrong = frozenset().union(*(other.wrong for other in same or tuned))
        by_key = {configs.key_of(config): config for config in reversed(own)}

        def resolve(key: str) -> Any:
            values = json.loads(key)
            if kernel.autotuner is None:
                return configs.of_plain_kernel(values)
            return by_key.get(key) or configs.resolve(values, [*own, *kernel.configs])

        def is_safe(key: str) -> bool:
            if key in by_key or (same and all(key in other.right for other in same)):
                return True
            checked = [other for other in tuned if key in other.right]
            try:
                return _is_covered(kernel, json.loads(key), shape, checked, own) and kernel.allows(resolve(key), call)
            except Exception:
                # The pruning function was written for the kernel's own configurations, and may fail on another.
                return False

        best = next((key for key in self._candidates(tuned, same, shape) if key not in wrong and is_safe(key)), None)
        rest = [config for config in own if configs.key_of(config) not in wrong]
        return ([] if best is None else [resolve(best)]) + rest or own

    def _candidates(self, tuned: list[_TunedShape], same: list[_TunedShape], shape: Shape) -> Iterator[str]:
        """A tuned shape's own winner. Else the rule's pick, the nearest winner, and the best own ones nearby."""
        yield from (other.winner for other in sorted(same, key=lambda other: -other.weight))
        nearest = sorted(tuned, key=lambda other: other.distance(shape))
        family = nearest[0].family
        with contextlib.suppress(DispatchError, KeyError):
            yield configs.key(self._dispatch.pick(family, **{name: shape.sizes[name] for name in self._sizes[family]}))
        yield nearest[0].winner
        yield from (other.best_own for other in nearest if other.best_own)


def _is_covered(kernel: Kernel, values: Values, shape: Shape, checked: list[_TunedShape], own: list[Any]) -> bool:
    """Whether a configuration that the kernel's author never listed can be trusted on a shape that was not checked.

    Kernels and their callers leave out a mask or a loop where some multiple of a block divides a size, or where a block
    spans it. Whatever of that kind held on every shape that passed must hold here too.
    """
    arguments, own_arguments = configs.arguments_in(values), [configs.arguments_in(configs.values_of(c)) for c in own]
    checked = [other for other in checked if other.layout == shape.layout]
    if kernel.autotuner is None:
        # The caller chose the warps to suit its constants, and knows better for constants that were never tuned.
        constants = {name: shape.numbers.get(name) for name in kernel.constexprs}
        checked = [other for other in checked if all(other.numbers.get(name) == constants[name] for name in constants)]
        own_arguments = [{name: shape.numbers.get(name, kernel.defaults.get(name)) for name in arguments}]
    if arguments in own_arguments and (checked or kernel.autotuner):
        return True
    blocks = _blocks(arguments)
    spans = {*blocks, *(a * b for a, b in itertools.combinations(blocks, 2))}
    spans.update(block for theirs in own_arguments for block in _blocks(theirs))
    for name, number in shape.numbers.items() if checked else ():
        passed = [other.numbers.get(name, 0) for other in checked]
        common = math.gcd(*passed)
        if common and number % common and any(common % block == 0 for block in blocks):
            return False
        if any(max(passed) <= span < number for span in spans):
            return False
    return bool(checked)


def _blocks(arguments: Values) -> list[int]:
    return [value for value in arguments.values() if type(value) is int and value > 1]


def _read_shapes(kernel: Mapping[str, Any]) -> list[_TunedShape]:
    keys = [configs.key(values) for values in kernel["configs"]]
    shapes = [
        _TunedShape(
            str(shape["family"]),
            float(shape["weight"]),
            str(shape["layout"]),
            {name: int(number) for name, number in shape["numbers"].items()},
            keys[shape["winner"]],
            None if shape["best_own"] is None else keys[shape["best_own"]],
            frozenset(keys[place] for place in [shape["winner"], *shape["right"]]),
            frozenset(keys[place] for place in shape["wrong"]),
        )
        for shape in kernel["shapes"]
    ]
    if not shapes:
        raise ValueError("a kernel has no shapes")
    return shapes
