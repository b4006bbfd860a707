"""Gives a running program's kernels their tuned configurations."""

import functools
import os
import weakref
from types import TracebackType
from typing import Any

from ..transport import log
from . import drivers, interception, kernels
from .kernels import Call, Kernel, Unsupported
from .launcher import Launcher
from .shapes import Shapes
from .table import Table

_applied: "Applied | None" = None


def apply(path: str | os.PathLike[str]) -> "Applied":
    """From now on, the kernels in this dispatch file benchmark nothing. It replaces any file that was applied before.

    It may be called before or after the kernels are defined, and does not touch the GPU until one of them is launched.
    """
    global _applied
    applied = Applied(Table(path))
    drivers.allow_interpreting()
    if _applied is not None:
        _applied.remove()
    _applied = applied
    # A recording that is under way keeps its launches.
    interception.add(applied._launch, first=False)
    return applied


class Applied:
    """It lasts until `remove`, or to the end of a `with` block."""

    def __init__(self, table: Table) -> None:
        self._table = table
        # By `id`, since hashing a kernel costs more than a pick.
        self._launchers: dict[int, Launcher | None] = {}
        self._warnings: set[str] = set()

    def remove(self) -> None:
        interception.remove(self._launch)

    def __enter__(self) -> "Applied":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.remove()

    def _launch(self, entry: Any, call: Call) -> Any:
        try:
            launcher = self._launchers[id(entry)]
        except KeyError:
            launcher = self._launchers[id(entry)] = self._open(entry)
            weakref.finalize(entry, self._launchers.pop, id(entry), None)
        return NotImplemented if launcher is None else launcher.run(launcher.shapes.signature(call), call)

    def _open(self, entry: Any) -> Launcher | None:
        table, name = self._table, kernels.name_of(entry)
        if name not in table.names:
            return None
        if table.gpu != (here := drivers.device_name()):
            self._warn(f"{table.path} was tuned on {table.gpu}, and this is {here}, so Triton works as without it")
            return None
        try:
            kernel = Kernel(entry)
        except Unsupported:
            return None
        if not table.has(kernel):
            self._warn(f"`{name}` has changed since {table.path} was tuned, so Triton runs it as without that file")
            return None
        return Launcher(kernel, functools.partial(table.rank, kernel, Shapes(kernel)))

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s; record and tune again", message)
