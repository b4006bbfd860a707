"""Turns a Python timing function into a persistent `command` task."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, ParamSpec

from .campaign import literal
from .client import Client
from .embedded import DEFAULT_STATE, connect
from .errors import TunefleetError
from .resident import MEASURING
from .shipped import package_files
from .views import Status, Value

Arguments = ParamSpec("Arguments")

_SERVE = "import sys, tunefleet.resident as r; r.serve_function(*sys.argv[1:])"


@dataclass(frozen=True)
class TimedTask(Generic[Arguments]):
    """A timing function, which can still be called, and its `[[task]]` table."""

    function: Callable[Arguments, float]
    table: Mapping[str, object]
    files: Mapping[str, Path]
    sizes: Mapping[str, Value]

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        return self.function(*args, **kwargs)

    def variant(self, name: str, *, sizes: Mapping[str, Value], **keys: object) -> "TimedTask[Arguments]":
        """The same function as another task, with some sizes and keys, such as `weight`, changed."""
        if unknown := sorted(sizes.keys() - self.sizes.keys()):
            raise TypeError(f"`{unknown[0]}` is not one of the sizes of {self.function.__name__}")
        merged = {**self.sizes, **sizes}
        table = {**self.table, **keys, "name": name, "sizes": _literals(merged)}
        return TimedTask(self.function, table, self.files, merged)


def task(
    *,
    parameters: Mapping[str, Iterable[Value] | str],
    sizes: Mapping[str, Value] | None = None,
    files: Sequence[str] = (),
    python: str = "python3",
    **keys: object,
) -> Callable[[Callable[Arguments, float]], TimedTask[Arguments]]:
    """Marks a function that takes the parameters and sizes as keywords, and returns a time in milliseconds.

    Measurers import the function's file, with the `files` named beside it. `keys` are those of a `[[task]]`:
    `name`, `constraints`, `default`, `weight`, `device`, `timeout` and so on.
    """
    fixed = dict(sizes or {})
    listed = {name: values if isinstance(values, str) else list(values) for name, values in parameters.items()}

    def mark(function: Callable[Arguments, float]) -> TimedTask[Arguments]:
        name, source = function.__name__, Path(inspect.getfile(inspect.unwrap(function))).absolute()
        if function.__qualname__ != name or not name.isidentifier() or not source.is_file():
            raise TypeError(f"measurers import `{name}`, so it must be defined at the top level of a .py file")
        try:
            inspect.signature(function).bind(**dict.fromkeys([*listed, *fixed]))
        except TypeError as error:
            raise TypeError(f"`{name}` must take exactly the parameters and sizes as keywords: {error}") from None
        # The package goes along, so that the file's `import tunefleet` works where it is not installed.
        shipped = package_files("*.py")
        shipped |= {source.name: source} | {path: source.parent / path for path in files}
        table = {
            "name": name,
            **keys,
            "backend": "command",
            "persistent": True,
            "command": [python, "-c", _SERVE, source.name, name],
            "files": list(shipped),
            "parameters": listed,
            "sizes": _literals(fixed),
            "group": keys.get("group", name),
        }
        return TimedTask(function, table, shipped, fixed)

    return mark


def tune(
    *tasks: "TimedTask[...]",
    name: str,
    server: str | Client | None = None,
    state: str | os.PathLike[str] = DEFAULT_STATE,
    progress: bool = True,
    **settings: object,
) -> Status:
    """Runs or resumes a campaign of timing functions to its end. `settings` are a campaign file's: `budget`, `stop`."""
    if os.environ.get(MEASURING):
        raise TunefleetError('a measurer imported a file that calls `tune`; put that under `if __name__ == "__main__"`')
    files: dict[str, Path] = {}
    for timed in tasks:
        for path, source in timed.files.items():
            if files.setdefault(path, source) != source:
                raise ValueError(f"{files[path]} and {source} would both be sent as `{path}`; rename one")
    with connect(server, state=state, measurers=None) as client:
        client.submit({**settings, "name": name, "task": [timed.table for timed in tasks]}, files)
        client.revive_failed(name)
        return client.wait(name, progress=progress)


def _literals(sizes: Mapping[str, Value]) -> dict[str, object]:
    return {name: literal(size) for name, size in sizes.items()}
