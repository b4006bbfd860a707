"""The measuring stage: checks, audits and times configurations on the device."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from triton.runtime.errors import InterpreterError

from .. import audits
from ..resident import CompileError, LaunchError, Request, WrongResult
from . import cases, configs, drivers, inputs
from .cases import Case, Contents
from .decoding import NotRecorded
from .kernels import BUILD_ERRORS, error_text
from .problem import Problem
from .reference import Reference
from .timing import GpuTimer, InterpreterTimer

# With its contents, right outputs and probes, a launch takes several times the size of its buffers.
_KEPT_PART_OF_MEMORY = 1 / 32
_KEPT_INTERPRETED_BYTES = 256 << 20
_KEPT_TIMERS = 16
_PROBES = {"contender": 3, "finalist": len(inputs.PROBES)}
# The interpreter runs one program at a time, so more calls would show no race.
_INTERPRETED_CALLS = 1


class _Task:
    def __init__(self, folder: Path, device: Any, cache: Path) -> None:
        self.problem = Problem(folder, device)
        self.reference = Reference(self.problem, cache)
        self._timers: dict[str, GpuTimer | InterpreterTimer] = {}
        # Where the buffers that a launch updates are restored from. A timer's graph holds no address of these.
        self._start: Contents = []

    def check(self, config: Any, case: Case, note: str = "") -> None:
        self._judge(case, cases.run(self.problem, config, case.before), note)

    def time_ms(self, config: Any, is_checked: bool = False) -> float:
        problem, case = self.problem, self.reference.own
        with cases.hooked(problem, config, case.before):
            self._start = cases.contents_now(problem, case.before) if self.reference.restored else []
            time_ms = self.timer(config).sample_ms()
            after = cases.contents_now(problem, case.before) if is_checked else None
        if after:
            self._judge(case, after, "; its first launch was right, but not those that were timed")
        return time_ms

    def timer(self, config: Any) -> GpuTimer | InterpreterTimer:
        key = configs.key_of(config)
        if key not in self._timers:
            if len(self._timers) >= _KEPT_TIMERS:
                del self._timers[next(iter(self._timers))]
            kind = InterpreterTimer if drivers.is_interpreting() else GpuTimer
            restore = self._restore if self.reference.restored else None
            is_cold = self.problem.options["l2"] == "cold"
            self._timers[key] = kind(lambda: cases.launch(self.problem, config), restore, is_cold)
        return self._timers[key]

    def close(self) -> None:
        """Its timers refer back to it, so its GPU memory would otherwise wait for Python's collector."""
        self._timers.clear()

    def _restore(self) -> None:
        for place in self.reference.restored:
            self.problem.memory[place].elements.copy_(self._start[place])

    def _judge(self, case: Case, after: Contents, note: str) -> None:
        if fault := cases.overrun(self.problem) or case.fault(after):
            raise WrongResult(fault + note)


class Measurer:
    def __init__(self, cache: Path, device: Any) -> None:
        self._cache, self._device = cache, device
        self._tasks: dict[str, _Task] = {}
        is_gpu = device.type != "cpu"
        total_bytes = torch.cuda.get_device_properties(device).total_memory if is_gpu else 0
        self._kept_bytes = total_bytes * _KEPT_PART_OF_MEMORY if is_gpu else _KEPT_INTERPRETED_BYTES

    def prepare(self, request: Request) -> None:
        with self._serving(request) as (task, config):
            task.problem.refuse_pruned(config)
            task.check(config, task.reference.own)

    def measure(self, request: Request) -> float:
        with self._serving(request) as (task, config):
            return task.time_ms(config)

    def audit(self, request: Request) -> list[str]:
        """Checks what the timed launches do, many more launches, and further inputs. Gives warnings."""
        depth, max_calls = request["depth"], _INTERPRETED_CALLS if drivers.is_interpreting() else None
        with self._serving(request) as (task, config):
            task.time_ms(config, is_checked=True)
            for _ in itertools.islice(audits.calls(depth), max_calls):
                task.check(config, task.reference.own, "; its first launch was right, so it has a race")
            for number, description in enumerate(inputs.PROBES[: _PROBES[depth]]):
                if probe := task.reference.probe(number):
                    task.check(config, probe, f"; the float inputs were {description}")
            return list(dict.fromkeys(filter(None, [*task.reference.warnings, task.timer(config).warning])))

    @contextlib.contextmanager
    def _serving(self, request: Mapping[str, Any]) -> Iterator[tuple[_Task, Any]]:
        try:
            task = self._task(request["inputs"])
            yield task, task.problem.config(request["config"])
        except (*BUILD_ERRORS, InterpreterError) as error:
            # The interpreter meets the compiler's errors only as it runs, and none of them spoils the process.
            raise CompileError(error_text(error)) from None
        except NotRecorded as error:
            raise LaunchError(str(error)) from None

    def _task(self, folder: str) -> _Task:
        task = self._tasks.pop(folder, None)
        if task is None:
            while sum(kept.problem.size_bytes for kept in self._tasks.values()) > self._kept_bytes:
                self._tasks.pop(next(iter(self._tasks))).close()
            task = _Task(Path(folder), self._device, self._cache)
        self._tasks[folder] = task
        return task
