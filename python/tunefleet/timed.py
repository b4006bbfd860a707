"""Turns a Python timing function into a persistent `command` task."""

import functools
import inspect
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, ParamSpec

from .campaign import literal
from .client import Client
from .embedded import DEFAULT_STATE, connect
from .errors import TunefleetError
from .resident import MEASURING, enter_stage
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
    compile: Callable[..., object] | None = None
    compile_target: Callable[[], object] | None = None

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        """Outside a measurer it compiles first, in this process."""
        if self.compile and not os.environ.get(MEASURING):
            enter_stage(Path(_local_cache().name), self.compile_target() if self.compile_target else None)
            self.compile(**inspect.signature(self.function).bind_partial(*args).arguments, **kwargs)
        return self.function(*args, **kwargs)

    def variant(self, name: str, *, sizes: Mapping[str, Value], **keys: object) -> "TimedTask[Arguments]":
        """The same function as another task, with some sizes and keys, such as `weight`, changed."""
        if unknown := sorted(sizes.keys() - self.sizes.keys()):
            raise TypeError(f"`{unknown[0]}` is not one of the sizes of {self.function.__name__}")
        merged = {**self.sizes, **sizes}
        table = {**self.table, **keys, "name": name, "sizes": _literals(merged)}
        return replace(self, table=table, sizes=merged)


def task(
    *,
    parameters: Mapping[str, Iterable[Value] | str],
    sizes: Mapping[str, Value] | None = None,
    files: Sequence[str] = (),
    python: str = "python3",
    compile: Callable[..., object] | None = None,
    compile_target: Callable[[], object] | None = None,
    **keys: object,
) -> Callable[[Callable[Arguments, float]], TimedTask[Arguments]]:
    """Marks a function that takes the parameters and sizes as keywords, and returns a time in milliseconds.

    Measurers import the function's file, with the `files` named beside it. `keys` are those of a `[[task]]`:
    `name`, `constraints`, `default`, `weight`, `device`, `timeout` and so on.

    `compile` takes the same keywords, and runs first, in a pool of processes that see no GPU. `compile_target` runs
    beside the device, and describes it as any JSON value. `stage()` gives that value and a shared cache folder.
    """
    if compile_target and not compile:
        raise TypeError("`compile_target` is of use only with `compile`")
    fixed = dict(sizes or {})
    listed = {name: values if isinstance(values, str) else list(values) for name, values in parameters.items()}

    def mark(function: Callable[Arguments, float]) -> TimedTask[Arguments]:
        source, name = _source(function), function.__name__
        keywords = [*listed, *fixed, *_shape_sizes(keys.get("shapes"))]
        for called in filter(None, (function, compile)):
            _check_call(called, keywords, "exactly the parameters and sizes as keywords")
        if compile_target:
            _check_call(compile_target, [], "no arguments")
        stage_names = [_reference(called, source) for called in (compile, compile_target) if called]
        # The package goes along, so that the file's `import tunefleet` works where it is not installed.
        shipped = package_files("*.py", "triton/*.py")
        shipped |= {source.name: source} | {path: source.parent / path for path in files}
        table: dict[str, object] = {
            "name": name,
            **keys,
            "backend": "command",
            "persistent": True,
            "command": [python, "-c", _SERVE, source.name, name, *stage_names],
            "files": list(shipped),
            "parameters": listed,
            "sizes": _literals(fixed),
            "group": keys.get("group", name),
        }
        if compile:
            table["compile_stage"] = True
        return TimedTask(function, table, shipped, fixed, compile, compile_target)

    return mark


def tune(
    *tasks: "TimedTask[...]",
    name: str,
    server: str | Client | None = None,
    state: str | os.PathLike[str] = DEFAULT_STATE,
    progress: bool = True,
    replace: bool = False,
    **settings: object,
) -> Status:
    """Runs or resumes a campaign of timing functions to its end. `settings` are a campaign file's: `budget`, `stop`.

    With no `server` it uses every GPU of this machine. `progress=False` keeps its progress off standard error.
    On a `server`, only `replace=True` takes the place of a running campaign that shares no task with this one.
    """
    if os.environ.get(MEASURING):
        raise TunefleetError('a measurer imported a file that calls `tune`; put that under `if __name__ == "__main__"`')
    files: dict[str, Path] = {}
    for timed in tasks:
        for path, source in timed.files.items():
            if files.setdefault(path, source) != source:
                raise ValueError(f"{files[path]} and {source} would both be sent as `{path}`; rename one")
    with connect(server, state=state, measurers=None) as client:
        campaign = {**settings, "name": name, "task": [timed.table for timed in tasks]}
        # `None` lets an embedded server, which has one user, take any edit.
        client.submit(campaign, files, replace=replace or None)
        client.revive_failed(name)
        return client.wait(name, progress=progress)


def _source(function: Callable[..., object]) -> Path:
    name = getattr(function, "__name__", repr(function))
    if inspect.isfunction(inner := inspect.unwrap(function)) and function.__qualname__ == name and name.isidentifier():
        source = Path(inspect.getfile(inner)).absolute()
        if source.is_file():
            return source
    raise TypeError(f"measurers import `{name}`, so it must be defined at the top level of a .py file")


def _reference(function: Callable[..., object], task_source: Path) -> str:
    """How a measurer finds a function: in the task's own file, or in a module that it imports."""
    if _source(function) == task_source:
        return function.__name__
    if function.__module__ == "__main__":
        raise TypeError(f"measurers cannot import `{function.__name__}`; move it to {task_source.name}")
    return f"{function.__module__}:{function.__name__}"


def _check_call(function: Callable[..., object], keywords: list[str], wanted: str) -> None:
    _source(function)
    try:
        inspect.signature(function).bind(**dict.fromkeys(keywords))
    except TypeError as error:
        raise TypeError(f"`{function.__name__}` must take {wanted}: {error}") from None


def _shape_sizes(shapes: object) -> list[str]:
    """The sizes that a list of shapes adds. Any other `shapes` is for the campaign's reader to judge."""
    rows = shapes if isinstance(shapes, list | tuple) else []
    return [name for row in rows if isinstance(row, Mapping) for name in row if name != "weight"]


@functools.cache
def _local_cache() -> "tempfile.TemporaryDirectory[str]":
    """It is kept, and so lasts, until this process ends."""
    return tempfile.TemporaryDirectory(prefix="tunefleet-")


def _literals(sizes: Mapping[str, Value]) -> dict[str, object]:
    return {name: literal(size) for name, size in sizes.items()}
