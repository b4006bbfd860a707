"""Picks a configuration for any shape from a dispatch file, with no program or server."""

import contextlib
import functools
import json
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from . import portable
from .errors import DispatchError, NoConfiguration

_FORMAT = "tunefleet-dispatch"
_VERSION = 1
_MAX_FILE_BYTES = 64 << 20
_CACHED_SHAPES = 4096
_SIZE_TYPES = {
    "integer": "an integer of at most 64 bits",
    "float": "a finite number",
    "text": "text",
    "mixed": "a number or text",
}

Kind = TypeVar("Kind")


class Dispatch:
    """What `tunefleet export --format dispatch` wrote. Its picks are those of `tunefleet pick`."""

    def __init__(self, content: str | bytes) -> None:
        """`content` is the file's. `load` reads it from a path."""
        self._content = content
        try:
            document = _document(content)
            self.campaign = _field(document, "campaign", str)
            self.device = _field(document, "device", str)
            self._families = {name: _Family(name, table) for name, table in _field(document, "families", dict).items()}
        except _LaterVersion:
            raise
        except (ValueError, RecursionError) as error:
            advice = "write it again by tuning, with `Client.dispatch` or with `tunefleet export --format dispatch`"
            raise DispatchError(f"{error}; {advice}") from None
        self._cached = functools.lru_cache(_CACHED_SHAPES, typed=True)(self._pick)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Dispatch":
        with Path(path).open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        try:
            if len(content) > _MAX_FILE_BYTES:
                raise DispatchError(f"it is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB")
            return cls(content)
        except DispatchError as error:
            raise DispatchError(f"{os.fspath(path)}: {error}") from None

    @property
    def families(self) -> list[str]:
        return list(self._families)

    def configs(self, family: str) -> list[dict[str, Any]]:
        """Every configuration that a pick can give, such as to compile them ahead of time."""
        return [_copy(config) for config in self._family(family).configs]

    def pick(self, family: str | None = None, /, **sizes: Any) -> dict[str, Any]:
        """The configuration for a shape, as a new dictionary. Sizes that had one value in tuning may be left out.

        Raises `NoConfiguration` if none is valid for the shape, and `DispatchError` for a wrong family or size.
        """
        if family is None:
            family = sizes.pop("family", None)
        try:
            config = self._cached(family, **sizes)
        except TypeError:
            # The cache cannot hold such a size, and the pick says what is wrong with it.
            config = self._pick(family, **sizes)
        return _copy(config)

    def __reduce__(self) -> tuple[object, ...]:
        """Lets it go to another process, which the cache and the parsed expressions cannot."""
        return type(self), (self._content,)

    def _family(self, name: str | None) -> "_Family":
        if name is None and len(self._families) == 1:
            return next(iter(self._families.values()))
        if name not in self._families:
            raise DispatchError(f"there is no family `{name}`; the file has: {', '.join(self._families)}")
        return self._families[name]

    def _pick(self, family: str | None, /, **sizes: Any) -> dict[str, Any]:
        return self._family(family).pick(sizes)


class _LaterVersion(DispatchError):
    pass


@dataclass(frozen=True)
class _Split:
    test: portable.Term
    then: "_Split | list[int]"
    otherwise: "_Split | list[int]"


class _Family:
    def __init__(self, name: str, table: object) -> None:
        self._name = name
        try:
            self._read_sizes(table)
            self._read_configs(table)
            self._rule = self._node(_field(table, "rule", object))
            default = _field(table, "default", object)
            self._fallback = [] if default is None else [self._place(default)]
            self._exact: dict[tuple[object, ...], int | None] = {}
            for shape in _field(table, "exact", list):
                key, answer = self._complete(_field(shape, "sizes", dict)), _field(shape, "config", object)
                self._exact[tuple(key.values())] = None if answer is None else self._place(answer)
        except ValueError as error:
            raise ValueError(f"family `{name}` is damaged: {error}") from None

    def _read_sizes(self, table: object) -> None:
        self._types: dict[str, str] = _field(table, "sizes", dict)
        self._fixed: dict[str, Any] = _field(table, "fixed_sizes", dict)
        if any(kind not in list(_SIZE_TYPES) for kind in self._types.values()):
            raise ValueError(f"a size's type must be one of: {', '.join(_SIZE_TYPES)}")
        for name in self._fixed:
            self._size(name, {})
        self._derived: dict[str, portable.Term] = {}
        for entry in _field(table, "derived_sizes", list):
            match entry:
                case [str(name), str(text)] if name not in self._types and name not in self._derived:
                    self._derived[name] = portable.parse(text, [*self._types, *self._derived])
                case _:
                    raise ValueError("a derived size must be a new name and an expression")

    def _read_configs(self, table: object) -> None:
        choices, names = _field(table, "configs", list), [*self._types, *self._derived]
        self.configs: list[dict[str, Any]] = [_field(choice, "values", dict) for choice in choices]
        self._requirements = [
            [portable.parse(_checked(text, str, "a requirement"), names) for text in _field(choice, "requires", list)]
            for choice in choices
        ]

    def _node(self, node: object) -> _Split | list[int]:
        if isinstance(node, list):
            return [self._place(place) for place in node]
        then, otherwise = self._node(_field(node, "then", object)), self._node(_field(node, "else", object))
        return _Split(portable.parse(_field(node, "if", str), self._types), then, otherwise)

    def _place(self, place: object) -> int:
        if type(place) is not int or not 0 <= place < len(self.configs):
            raise ValueError(f"it has no configuration {place!r:.20}")
        return place

    def _complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._size(name, given) for name in [*(given.keys() - self._types.keys()), *self._types]}

    def _size(self, name: str, given: Mapping[str, Any]) -> object:
        if name not in self._types:
            raise DispatchError(f"`{name}` is not a size that a pick takes; it takes: {', '.join(self._types)}")
        if name not in given and name not in self._fixed:
            needed = ", ".join(size for size in self._types if size not in self._fixed)
            raise DispatchError(f"the size `{name}` is missing; a pick needs {needed}")
        value, kind = given[name] if name in given else self._fixed[name], self._types[name]
        converted = _convert(value, kind)
        if converted is None or not portable.is_representable(converted):
            raise DispatchError(f"the size `{name}` must be {_SIZE_TYPES[kind]}, not {value!r:.100}")
        return converted

    def pick(self, given: Mapping[str, Any]) -> dict[str, Any]:
        sizes = self._complete(given)
        key = tuple(sizes.values())
        place = self._exact[key] if key in self._exact else self._by_rule(sizes)
        if place is None:
            shape = " ".join(f"{name}={value}" for name, value in given.items())
            raise NoConfiguration(f"no configuration of `{self._name}` is valid for {shape}")
        return self.configs[place]

    def _by_rule(self, sizes: dict[str, Any]) -> int | None:
        for name, term in self._derived.items():
            with contextlib.suppress(*portable.UNDEFINED):
                sizes[name] = term(sizes)
        node = self._rule
        while isinstance(node, _Split):
            node = node.then if portable.holds(node.test, sizes) else node.otherwise
        for place in node + self._fallback:
            if all(portable.holds(term, sizes) for term in self._requirements[place]):
                return place
        return None


def _document(content: str | bytes) -> object:
    try:
        document = json.loads(content.removeprefix("\ufeff") if isinstance(content, str) else content)
    except ValueError as error:
        raise ValueError(f"this is not a dispatch file: {error}") from None
    if isinstance(document, dict) and document.get("format") == _FORMAT and type(document.get("version")) is int:
        version = document["version"]
        if version == _VERSION:
            return document
        if version > _VERSION:
            raise _LaterVersion(
                f"its version is {version}, and this release reads version {_VERSION}; upgrade tunefleet"
            )
    raise ValueError("this is not a dispatch file")


def _checked(value: object, kind: type[Kind], what: str) -> Kind:
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be a {kind.__name__}, not {value!r:.40}")
    return value


def _field(table: object, name: str, kind: type[Kind]) -> Kind:
    if not isinstance(table, dict) or name not in table:
        raise ValueError(f"`{name}` is missing")
    return _checked(table[name], kind, f"`{name}`")


def _convert(value: object, kind: str) -> object:
    """The value as a size of this type holds it, or `None`. NumPy's numbers count as numbers."""
    if isinstance(value, str):
        return value if kind in ("text", "mixed") else None
    if kind == "text" or not isinstance(value, numbers.Real):
        return None
    if isinstance(value, numbers.Integral) and (
        kind == "integer" or (kind == "mixed" and int(value) in portable.INTEGERS)
    ):
        return int(value)
    try:
        real = float(value)
    except OverflowError:
        return None
    if kind == "integer":
        return int(real) if real.is_integer() and abs(real) <= portable.MAX_EXACT_FLOAT else None
    return real


def _copy(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(value) if type(value) is list else value for name, value in config.items()}
