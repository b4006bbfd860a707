"""Builds again what `encoding` wrote. That runs the code in it."""

import __future__

import collections
import enum
import functools
import hashlib
import importlib
import json
import linecache
import logging
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
import triton
import triton.language as tl
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

Document = dict[str, Any]


class NotRecorded(Exception):
    """Code used a value that a recording cannot hold."""


def decode(document: Document, buffers: Sequence[Any] = ()) -> Any:
    """`buffers` are tensors of bytes. A tensor that lay in none of them has its shape and no content."""
    return _Decoder(document["functions"], buffers).decode(document["value"])


class _Missing:
    def __init__(self, what: str) -> None:
        self._what = what

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotRecorded(f"it uses what a recording cannot hold: {self._what}")

    __getattr__ = __call__ = __getitem__ = __iter__ = __bool__ = __index__ = __len__ = __contains__ = _refuse


class _Decoder:
    def __init__(self, functions: list[dict[str, Any]], buffers: Sequence[Any]) -> None:
        self._functions, self._buffers = functions, buffers
        self._built: dict[int, Any] = {}

    def decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        ((kind, content),) = encoded.items()
        return getattr(self, f"_read_{kind}")(content)

    def _read_list(self, items: list[Any]) -> list[Any]:
        return [self.decode(item) for item in items]

    def _named(self, items: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(item) for name, item in items.items()}

    def _read_tuple(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(self._read_list(items))

    def _read_set(self, items: list[Any]) -> set[Any]:
        return set(self._read_list(items))

    def _read_dict(self, pairs: list[Any]) -> dict[Any, Any]:
        return {self.decode(key): self.decode(value) for key, value in pairs}

    def _read_record(self, content: list[Any]) -> Any:
        return self.decode(content[0])(*self._read_list(content[1]))

    def _read_record_type(self, content: list[Any]) -> Any:
        return _record_type(content[0], tuple(content[1]))

    def _read_enum(self, content: list[Any]) -> Any:
        return _enum_type(json.dumps(content))

    def _read_member(self, content: list[Any]) -> Any:
        return self.decode(content[0])[content[1]]

    def _read_float(self, text: str) -> float:
        return float(text)

    def _read_logger(self, name: str) -> logging.Logger:
        return logging.getLogger(name)

    def _read_missing(self, what: str) -> _Missing:
        return _Missing(what)

    def _read_object(self, attributes: dict[str, Any]) -> SimpleNamespace:
        return SimpleNamespace(**self._named(attributes))

    def _read_module(self, attributes: dict[str, Any]) -> ModuleType:
        module = ModuleType("recorded")
        vars(module).update(self._named(attributes))
        return module

    def _read_import(self, path: list[str]) -> Any:
        module, name = path
        try:
            return functools.reduce(getattr, name.split(".") if name else [], importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            return _Missing(f"`{module}.{name}`, which must be installed where it is tuned ({error})")

    def _read_partial(self, content: list[Any]) -> Callable[..., Any]:
        return functools.partial(self.decode(content[0]), *self._read_list(content[1]), **self._named(content[2]))

    def _read_device(self, kind: str) -> Any:
        return torch.device(kind)

    def _read_triton_type(self, name: str) -> Any:
        return tl.dtype(name)

    def _read_pointer_type(self, content: list[Any]) -> Any:
        return tl.pointer_type(self.decode(content[0]), const=content[1])

    def _read_constexpr(self, value: Any) -> Any:
        return tl.constexpr(self.decode(value))

    def _read_config(self, fields: dict[str, Any]) -> Any:
        config = triton.Config({})
        vars(config).update(self._named(fields))
        return config

    def _read_reinterpreted(self, content: list[Any]) -> Any:
        return TensorWrapper(*self._read_list(content))

    def _read_descriptor(self, fields: dict[str, Any]) -> Any:
        known = TensorDescriptor.__dataclass_fields__
        return TensorDescriptor(**{name: value for name, value in self._named(fields).items() if name in known})

    def _read_tensor(self, tensor: dict[str, Any]) -> Any:
        element_type, shape, strides = getattr(torch, tensor["type"]), tensor["shape"], tensor["strides"]
        if tensor["place"] is None or not self._buffers:
            return torch.empty_strided(shape, strides, dtype=element_type, device="meta")
        buffer, offset = self._buffers[tensor["place"][0]], tensor["place"][1]
        start = (buffer.storage_offset() + offset) // element_type.itemsize
        empty = torch.empty(0, dtype=element_type, device=buffer.device)
        return empty.set_(buffer.untyped_storage(), start, shape, strides)

    def _read_function(self, place: int) -> Any:
        if place not in self._built:
            stored = self._functions[place]
            # The interpreter looks for `triton.language` among a function's globals.
            scope = {"__name__": stored["module"], "__package__": stored["package"], "_language": tl}
            scope |= {name: self.decode(value) for name, value in stored["globals"].items() if _is_default(name)}
            function = _define(stored["name"], stored["source"], scope)
            # Triton tells a kernel's helpers apart by this name.
            function.__qualname__ = stored["qualified_name"]
            function.__annotations__ = {
                name: annotation
                for name, annotation in self._named(stored["annotations"]).items()
                if not isinstance(annotation, _Missing)
            }
            # It is registered before its globals are read, which may lead back to it.
            self._built[place] = _decorate(function, stored["kind"], stored["options"])
            scope |= self._named(stored["globals"])
        return self._built[place]


def _is_default(name: str) -> bool:
    return name.startswith("_default_")


def _define(name: str, source: str, scope: dict[str, Any]) -> Any:
    """Triton reads a kernel's source through `inspect`, which finds it in `linecache`."""
    file_name = f"<{name} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file_name] = (len(source), None, f"{source}\n".splitlines(keepends=True), file_name)
    defined: dict[str, Any] = {}
    exec(compile(source, file_name, "exec", __future__.annotations.compiler_flag), scope, defined)
    return defined[name]


def _decorate(function: Any, kind: str, options: dict[str, Any]) -> Any:
    if kind == "gluon":
        return importlib.import_module("triton.experimental.gluon").jit(function, **options)
    if kind == "jit":
        return triton.jit(function, **options)
    return triton.constexpr_function(function) if kind == "constexpr" else function


@functools.cache
def _record_type(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


@functools.cache
def _enum_type(content: str) -> Any:
    """One class for each content, so that the members in an argument and in a kernel's globals are equal."""
    name, members, is_integer = json.loads(content)
    base: Any = enum.IntEnum if is_integer else enum.Enum
    return base(name, {member: _Decoder([], ()).decode(value) for member, value in members.items()})
