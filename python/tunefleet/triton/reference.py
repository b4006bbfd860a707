"""Works out a launch's right outputs, by a vote among the kernel's own configurations."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from triton.runtime.errors import InterpreterError

from ..resident import LaunchError
from . import cases, configs, inputs
from .cases import BY_FUNCTION, Case, Contents
from .comparison import widened
from .kernels import BUILD_ERRORS, error_text
from .outputs import Outputs
from .problem import Problem, is_float

# A probe on which less of an output is finite has left the kernel's domain.
_MIN_FINITE_PART = 0.25


class Reference:
    def __init__(self, problem: Problem, cache: Path) -> None:
        self._problem, self._cache = problem, cache
        self.warnings: list[str] = []
        self._probes: dict[int, Case | None] = {}
        self._failure = ""
        self._outputs = Outputs(problem)
        order, count = problem.voters()
        others = iter(order)
        self._voters = self._runnable(others, count) if count else self._runnable(iter([BY_FUNCTION]), 1)
        if not self._voters:
            raise LaunchError(
                f"none of the kernel's own configurations gives an output to check against: {self._failure}"
            )
        self._outputs.poison(self._voters)
        groups = self._groups(self._voters, self._outputs.before)
        if len(groups) > 1:
            groups = self._groups(self._voters + self._runnable(others, len(order)), self._outputs.before)
        self.own, self._voters = self._choose(groups)
        self._voters = self._voters[:count] if count else self._voters
        if not any(_has_numbers(self.own.after[place]) for place in self._outputs.written):
            self.warnings.append("its recorded inputs give only zeros or NaN, which checks little; record real inputs")
        self.restored = self._outputs.to_restore(self._voters[0])

    def probe(self, number: int) -> Case | None:
        """None if the reference shows these inputs to be outside the kernel's domain."""
        if number == inputs.SMALL_UPDATED and not self._outputs.updated:
            return None
        if number not in self._probes:
            before = [self._probe_content(place, number) for place in range(len(self._outputs.before))]
            groups = self._groups(self._voters, before, is_probe=True)
            self._probes[number] = self._choose(groups)[0] if self._is_in_domain(groups[0][0]) else None
        return self._probes[number]

    def _is_in_domain(self, probe: Case) -> bool:
        def is_finite_enough(place: int) -> bool:
            return _finite_part(probe.after[place]) >= _MIN_FINITE_PART * _finite_part(self.own.after[place])

        return not probe.overrun and all(map(is_finite_enough, self._outputs.written))

    def _probe_content(self, place: int, number: int) -> Any:
        content, seed = self._outputs.before[place], 1000 * number + 2 * place
        if place in self._outputs.poisoned and is_float(content):
            # Plausible numbers, since an operation such as `maximum` would drop a poison that it read.
            return inputs.scrambled(self.own.after[place], seed)
        if number == inputs.SMALL_UPDATED:
            return inputs.shrunk(content) if is_float(content) and place in self._outputs.updated else content
        is_accumulator = place in self._outputs.written and inputs.is_constant(content)
        return inputs.probe(content, number, seed) if is_float(content) and not is_accumulator else content

    def _runnable(self, candidates: Iterator[Any], count: int) -> list[Any]:
        """Takes candidates until `count` of them have run and written something. Notes what they write."""
        found = []
        for config in candidates:
            if failure := self._earlier_crash(config):
                self._failure = failure
                continue
            try:
                with self._marked_as_running(config):
                    written = self._outputs.written_by(config)
            except (*BUILD_ERRORS, InterpreterError) as error:
                self._failure = error_text(error)
                continue
            if overrun := cases.overrun(self._problem):
                self._failure = f"{overrun}, and only the memory that a tensor's shape covers is recorded"
                continue
            if not written:
                self._failure = "it changes none of its tensors; record a launch that does some work"
                continue
            self._outputs.written |= written
            found.append(config)
            if len(found) == count:
                break
        return found

    def _groups(self, voters: list[Any], before: Contents, is_probe: bool = False) -> list[tuple[Case, list[Any]]]:
        """The voters that agree with each other, each group with its first member's output."""
        groups: list[tuple[Case, list[Any]]] = []
        for config in sorted(voters, key=self._place_of):
            after = cases.run(self._problem, config, before) if groups else []
            members = next((members for case, members in groups if case.fault(after) is None), None)
            if members is None:
                groups.append((Case(self._problem, config, before, self._outputs.updated, is_probe), [config]))
            else:
                members.append(config)
        return groups

    def _choose(self, groups: list[tuple[Case, list[Any]]]) -> tuple[Case, list[Any]]:
        """The majority. In a tie, the group that leaves the least unwritten, and then the earliest."""
        case, members = max(
            groups,
            key=lambda group: (
                len(group[1]),
                sum(_finite_part(group[0].after[place]) for place in self._outputs.written),
            ),
        )
        if len(groups) > 1:
            total, chosen = sum(len(group) for _, group in groups), configs.describe(configs.values_of(members[0]))
            self.warnings.append(
                f"the kernel's own configurations disagree; the output of {len(members)} of {total}, such as {chosen}, "
                "is taken as right. Give a `reference` to decide, or name a workspace in `scratch`"
            )
        return case, members

    def _place_of(self, config: Any) -> int:
        return next((place for place, own in enumerate(self._problem.own) if own is config), -1)

    def _mark(self, config: Any) -> Path:
        return self._cache / f"running-{self._problem.key}-{self._place_of(config)}"

    @contextlib.contextmanager
    def _marked_as_running(self, config: Any) -> Iterator[None]:
        """A voter that ends the process would end each successor too, and so fail every other configuration."""
        mark = self._mark(config)
        if config is not BY_FUNCTION and len(self._problem.own) > 1:
            mark.write_text(f"{os.getpid()} it crashes or hangs")
        try:
            yield
        except (*BUILD_ERRORS, InterpreterError):
            mark.unlink(missing_ok=True)
            raise
        except Exception as error:
            if mark.exists():
                mark.write_text(f"{os.getpid()} {error_text(error)}")
            raise
        mark.unlink(missing_ok=True)

    def _earlier_crash(self, config: Any) -> str | None:
        """A mark whose process is alive is that of another GPU's process, which is running the voter now."""
        try:
            process, _, cause = self._mark(config).read_text().partition(" ")
        except FileNotFoundError:
            return None
        return None if Path("/proc", process).exists() else cause


def _finite_part(content: Any) -> float:
    return float(widened(content).isfinite().sum()) / len(content) if is_float(content) else 1.0


def _has_numbers(content: Any) -> bool:
    return bool((widened(content).nan_to_num(0.0, 0.0, 0.0) if is_float(content) else content).any())
