"""Converts between Triton's `Config` and the plain values of a campaign."""

import copy
import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import triton

Values = dict[str, Any]

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override")
"""The settings that go to the compiler. All others are arguments of the kernel."""

# What a campaign's values can be.
INTEGERS = range(-(2**63), 2**63)
_MAX_ITEMS = 32


def values_of(config: Any) -> Values:
    """A name that is left out means the same as None."""
    return {name: plain(value) for name, value in config.all_kwargs().items() if value is not None}


def plain(value: Any) -> Any:
    """A value that a campaign cannot hold, such as `tl.float16`, goes by its name."""
    if value is None or _is_scalar(value):
        return value
    if isinstance(value, numbers.Integral) and int(value) in INTEGERS and not hasattr(value, "name"):
        return int(value)
    if isinstance(value, tuple | list) and len(value) <= _MAX_ITEMS and all(map(_is_scalar, value)):
        return list(value)
    return str(getattr(value, "__name__", value))


def _is_scalar(value: Any) -> bool:
    kind = type(value)
    return kind in (bool, str) or (kind is int and value in INTEGERS) or (kind is float and math.isfinite(value))


def key(values: Mapping[str, Any]) -> str:
    """Equal for equal configurations."""
    return json.dumps({name: value for name, value in values.items() if value is not None}, sort_keys=True)


def key_of(config: Any) -> str:
    return key(values_of(config))


def arguments_in(values: Mapping[str, Any]) -> Values:
    return {name: value for name, value in values.items() if name not in OPTIONS and value is not None}


def of_plain_kernel(values: Mapping[str, Any]) -> Any:
    """It sets only what it names, and leaves the rest to the caller."""
    options = {name: values.get(name) for name in ("num_warps", "num_stages", "num_ctas", "maxnreg")}
    return triton.Config(arguments_in(values), **options)


def resolve(values: Mapping[str, Any], own: Sequence[Any]) -> Any:
    """The `Config` with these values. One that is not among `own` gets the hook of the most similar that is."""
    wanted = {name: value for name, value in values.items() if value is not None}

    def distance(config: Any) -> int:
        theirs = values_of(config)
        return sum(theirs.get(name) != wanted.get(name) for name in theirs.keys() | wanted.keys())

    nearest = min(own, key=distance)
    if distance(nearest) == 0:
        return nearest
    config = copy.copy(nearest)
    config.kwargs = {}
    for name in OPTIONS:
        setattr(config, name, None)
    for name, value in wanted.items():
        original = _original(name, value, own)
        if name in OPTIONS and name not in nearest.kwargs:
            setattr(config, name, original)
        else:
            config.kwargs[name] = original
    # A required argument that some own configuration sets to None must be passed as None.
    nullable = {name for other in own for name, value in other.kwargs.items() if value is None}
    config.kwargs = {**dict.fromkeys(sorted(nullable)), **config.kwargs}
    return config


def _original(name: str, value: Any, own: Iterable[Any]) -> Any:
    for config in own:
        theirs = config.all_kwargs().get(name)
        if theirs is not None and json.dumps(plain(theirs)) == json.dumps(value):
            return theirs
    return tuple(value) if isinstance(value, list) else value


def describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)
