"""Writes kernels, grids, hooks and arguments as JSON, so that another process can run them.

A function is stored as its source, with the outer values that it uses. Importing its module instead would run the
user's script again, fail for a notebook or a closure, and need the user's packages on every measurer. Pickling would
tie a recording to one version of Python, and take a whole model along with a grid that reads `self.size`.

Numbers, text and None stand for themselves. Anything else is an object with one key, which names its kind.
"""

import enum
import functools
import hashlib
import inspect
import json
import logging
import math
import numbers
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import ConstexprFunction, JITFunction, TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from . import sources
from .sources import Uses

Document = dict[str, Any]
"""A `value`, and the `functions` that it refers to by their place."""

Locate = Callable[[Any], tuple[int, int] | None]
"""Gives a tensor's buffer and its offset there in bytes, if it lies in one."""

# Every measurer has these, so what they define is stored by name.
_LIBRARIES = {"numpy", "torch", "triton", *sys.stdlib_module_names}
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_MAX_ITEMS = 4096
_MAX_DEPTH = 40


def encode(value: object, locate: Locate = lambda tensor: None) -> Document:
    """Never fails. What cannot be stored becomes a placeholder, which raises an error only if it is used."""
    encoder = _Encoder(locate)
    return {"value": encoder.encode(value, {}), "functions": encoder.functions}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint(document: Document) -> str:
    """Changes with the code and its constants, but not with comments, the file's name or a hook's counters."""
    functions = [
        [
            sources.outline(function["source"]),
            function["options"],
            {name: value for name, value in function["globals"].items() if name not in function["state"]},
        ]
        for function in document["functions"]
    ]
    return digest([document["value"], functions])


class _Encoder:
    def __init__(self, locate: Locate) -> None:
        self.functions: list[dict[str, Any]] = []
        self._locate, self._depth = locate, 0
        self._places: dict[int, int] = {}

    def encode(self, value: Any, uses: Uses) -> Any:
        if self._depth > _MAX_DEPTH:
            return {"missing": "a value that is nested too deeply"}
        self._depth += 1
        try:
            for attempt in (self._plain, self._container, self._triton_or_torch, self._callable):
                if (encoded := attempt(value)) is not NotImplemented:
                    return encoded
            return self._by_attributes(value, uses)
        finally:
            self._depth -= 1

    def _all(self, values: Any) -> list[Any]:
        return [self.encode(value, {}) for value in values]

    def _named(self, values: Any) -> dict[str, Any]:
        return {name: self.encode(value, {}) for name, value in values.items()}

    def _plain(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return {"member": [self.encode(type(value), {}), value.name]}
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, numbers.Real):
            return float(value) if math.isfinite(value) else {"float": str(float(value))}
        if isinstance(value, logging.Logger):
            return {"logger": value.name}
        return NotImplemented

    def _container(self, value: Any) -> Any:
        if not isinstance(value, tuple | list | set | frozenset | dict):
            return NotImplemented
        if len(value) > _MAX_ITEMS:
            return {"missing": f"a {type(value).__name__} of over {_MAX_ITEMS} items"}
        if isinstance(value, dict):
            return {"dict": [self._all(pair) for pair in value.items()]}
        if hasattr(value, "_fields"):
            return {"record": [self.encode(type(value), {}), self._all(value)]}
        if isinstance(value, set | frozenset):
            return {"set": sorted(self._all(value), key=json.dumps)}
        return {"list" if isinstance(value, list) else "tuple": self._all(value)}

    def _triton_or_torch(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            layout = {"type": _type_name(value.dtype), "shape": list(value.shape), "strides": list(value.stride())}
            return {"tensor": {**layout, "place": self._locate(value)}}
        if isinstance(value, TensorWrapper):
            return {"reinterpreted": self._all([value.base, value.dtype])}
        if isinstance(value, TensorDescriptor):
            return {"descriptor": self._named(vars(value))}
        if isinstance(value, triton.Config):
            return {"config": self._named(vars(value))}
        if isinstance(value, tl.constexpr):
            return {"constexpr": self.encode(value.value, {})}
        if isinstance(value, tl.pointer_type):
            return {"pointer_type": self._all([value.element_ty, value.const])}
        if type(value) is tl.dtype:
            return {"triton_type": value.name}
        if isinstance(value, torch.dtype):
            return {"import": ["torch", _type_name(value)]}
        if isinstance(value, torch.device):
            return {"device": value.type}
        return NotImplemented

    def _callable(self, value: Any) -> Any:
        if not callable(value):
            return NotImplemented
        if isinstance(value, functools.partial):
            return {"partial": [self.encode(value.func, {}), self._all(value.args), self._named(value.keywords)]}
        is_jit = isinstance(value, JITFunction | InterpretedFunction | ConstexprFunction)
        function = value.fn if is_jit else value.__wrapped__ if hasattr(value, "cache_info") else value
        try:
            if isinstance(value, MethodType) and not _is_from_library(value):
                uses = sources.of_function(inspect.unwrap(value.__func__)).uses_of_first_parameter()
                return {"partial": [self.encode(value.__func__, {}), [self.encode(value.__self__, uses)], {}]}
            if isinstance(function, FunctionType) and not (_is_from_library(function) and _import_path(function)):
                return {"function": self._function(value, function)}
        except sources.NoSource as error:
            return _by_name(function) or {"missing": str(error)}
        if isinstance(value, type) and not _is_from_library(value):
            if issubclass(value, enum.Enum):
                members = {name: member.value for name, member in value.__members__.items()}
                return {"enum": [value.__name__, self._named(members), issubclass(value, int)]}
            if hasattr(value, "_fields"):
                return {"record_type": [value.__name__, list(value._fields)]}
        return _by_name(function) or NotImplemented

    def _function(self, value: Any, function: FunctionType) -> int:
        if id(value) in self._places:
            return self._places[id(value)]
        source = sources.of_function(function, getattr(value, "src", None))
        place = self._places[id(value)] = len(self.functions)
        self.functions.append({})
        outer = {**function.__globals__, **_closure(function), **source.defaults}
        used = {name: outer[name] for name in source.uses if name in outer}
        kind, options = _kind(value)
        # Each function starts again from no depth, since a chain of calls cannot go round.
        depth, self._depth = self._depth, 0
        self.functions[place] = {
            "name": source.name,
            "qualified_name": function.__qualname__,
            "module": function.__module__,
            "package": function.__globals__.get("__package__"),
            "source": source.text,
            "kind": kind,
            "options": options,
            "annotations": self._named(function.__annotations__) if kind != "python" else {},
            "globals": {name: self.encode(item, source.uses[name]) for name, item in used.items()},
            "state": [name for name, item in used.items() if name in source.rebinds or _is_mutable(item)],
        }
        self._depth = depth
        return place

    def _by_attributes(self, value: Any, uses: Uses) -> Any:
        """Of an object or of the user's own module, only the attributes that the code reads are kept."""
        is_module = isinstance(value, ModuleType)
        if is_module and value.__name__.partition(".")[0] in _LIBRARIES:
            return {"import": [value.__name__, ""]}
        if inspect.isfunction(type(value).__dict__.get("__call__")) and not uses:
            return self.encode(value.__call__, {})
        if not uses:
            return {"import": [value.__name__, ""]} if is_module else {"missing": f"a {type(value).__name__}"}
        attributes = {name: self.encode(getattr(value, name), uses[name]) for name in uses if hasattr(value, name)}
        return {"module" if is_module else "object": attributes}


def _kind(value: Any) -> tuple[str, dict[str, Any]]:
    """The decorator that the function needs, and its arguments."""
    if isinstance(value, JITFunction | InterpretedFunction):
        given = value.kwargs if isinstance(value, InterpretedFunction) else vars(value)
        options = {name: given[name] for name in _JIT_OPTIONS if given.get(name)}
        options = {name: flag if isinstance(flag, int) else sorted(flag, key=str) for name, flag in options.items()}
        return "gluon" if isinstance(value, JITFunction) and value.is_gluon() else "jit", options
    return "constexpr" if isinstance(value, ConstexprFunction) else "python", {}


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            # The enclosing function has not assigned it.
            continue
    return values


def _is_mutable(value: object) -> bool:
    return isinstance(value, list | dict | set)


def _is_from_library(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").partition(".")[0] in _LIBRARIES


def _import_path(value: Any) -> list[str] | None:
    module = getattr(value, "__module__", None)
    if module != "__main__" and module in sys.modules:
        for name in (getattr(value, "__qualname__", ""), getattr(value, "__name__", "")):
            found: object = sys.modules[module]
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is not None and (found is value or _is_from_library(value)):
                return [module, name]
    return None


def _by_name(value: Any) -> dict[str, Any] | None:
    path = _import_path(value)
    return {"import": path} if path else None


def _type_name(element_type: Any) -> str:
    return str(element_type).removeprefix("torch.")
