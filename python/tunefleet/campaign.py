"""Writes a campaign that was built in Python as a campaign file, so that one reader checks them all."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

Content = bytes | os.PathLike[str]
"""A file's bytes, or where to read them."""

_FILE_NAME = ".campaign.toml"
_CONFIGURATION_KEYS = ("default", "configs")


def read(content: Content) -> bytes:
    if isinstance(content, str):
        raise TypeError(f"give a file as bytes or as a pathlib.Path, not as the text {content[:60]!r}")
    return content if isinstance(content, bytes) else Path(content).read_bytes()


def write(folder: Path, campaign: Mapping[str, object], files: Mapping[str, Content]) -> Path:
    if not campaign.get("name"):
        raise ValueError("the campaign needs a `name`")
    for name, content in files.items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"the file name {name!r} must be relative, with no `..`")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(read(content))
    settings, tasks = {"name": None, **campaign}, campaign.get("task")
    sections = []
    if isinstance(tasks, list | tuple) and all(isinstance(task, Mapping) for task in tasks):
        del settings["task"]
        sections = [line for task in tasks for line in ["[[task]]", *_entries(task)]]
    (folder / _FILE_NAME).write_text("\n".join([*_entries(settings), *sections, ""]), encoding="utf-8")
    return folder / _FILE_NAME


def literal(value: object) -> object:
    """A size that stays as it is. A campaign file may take text for arithmetic."""
    return repr(value) if isinstance(value, str) else value


def _entries(table: Mapping[str, object]) -> list[str]:
    """A setting that is None is left out. Within a configuration, None is a value."""
    given = {str(key): value for key, value in table.items() if value is not None}
    return [f"{_text(key)} = {_toml(value, key in _CONFIGURATION_KEYS)}" for key, value in given.items()]


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _toml(value: object, keeps_none: bool = False) -> str:
    if value is None:
        return "{}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, Mapping) and keeps_none:
        return "{ " + ", ".join(f"{_text(str(key))} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_entries(value)) + " }"
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return "[" + ", ".join(_toml(item, keeps_none) for item in value) + "]"
    raise TypeError(f"a campaign holds numbers, booleans, text, None, lists and dictionaries, and not {value!r}")
