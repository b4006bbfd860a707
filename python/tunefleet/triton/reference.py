"""Works out a launch's outputs, and which of the kernel's own configurations gives the right ones."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from triton.runtime.errors import InterpreterError

from ..resident import LaunchError
from . import cases, configs, inputs
from .cases import BY_FUNCTION, Case, Contents
from .comparison import widened
from .kernels import BUILD_ERRORS, error_text
from .problem import Problem, bits, is_float

# A probe on which less of an output is finite has left the kernel's domain.
_MIN_FINITE_PART = 0.25


class Reference:
    def __init__(self, problem: Problem, cache: Path) -> None:
        self._problem, self._cache = problem, cache
        self.warnings: list[str] = []
        self._probes: dict[int, Case | None] = {}
        self._before = problem.recorded_contents()
        self._failure = ""
        self._outputs: set[int] = set()
        self._write_only: set[int] = set()
        order, count = problem.voters()
        others = iter(order)
        self._voters = self._runnable(others, count) if count else self._runnable(iter([BY_FUNCTION]), 1)
        if not self._voters:
            raise LaunchError(
                f"none of the kernel's own configurations gives an output to check against: {self._failure}"
            )
        self._poison_outputs()
        groups = self._groups(self._voters, self._before)
        if len(groups) > 1:
            groups = self._groups(self._voters + self._runnable(others, len(order)), self._before)
        self.own, self._voters = self._choose(groups)
        self._voters = self._voters[:count] if count else self._voters
        if not any(_has_numbers(self.own.after[place]) for place in self._outputs):
            self.warnings.append("its recorded inputs give only zeros or NaN, which checks little; record real inputs")
        # A launch that reads what it wrote before needs its buffers put back between timed launches.
        is_idempotent = self.own.fault(cases.run(problem, self._voters[0], self._before, launches=2)) is None
        self.restored = set() if is_idempotent else self._outputs

    def probe(self, number: int) -> Case | None:
        """None if the reference shows these inputs to be outside the kernel's domain."""
        if number not in self._probes:
            before = [self._probe_content(place, number) for place in range(len(self._before))]
            groups = self._groups(self._voters, before, is_probe=True)
            self._probes[number] = self._choose(groups)[0] if self._is_in_domain(groups[0][0]) else None
        return self._probes[number]

    def _is_in_domain(self, probe: Case) -> bool:
        def is_finite_enough(place: int) -> bool:
            return _finite_part(probe.after[place]) >= _MIN_FINITE_PART * _finite_part(self.own.after[place])

        return not probe.overrun and all(map(is_finite_enough, self._outputs))

    def _probe_content(self, place: int, number: int) -> Any:
        content, seed = self._before[place], 1000 * number + 2 * place
        if place in self._write_only:
            # Plausible numbers, since an operation such as `maximum` would drop a poison that it read.
            return inputs.scrambled(self.own.after[place], seed)
        is_accumulator = place in self._outputs and inputs.is_constant(content)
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
                    written = self._written_by(config)
            except (*BUILD_ERRORS, InterpreterError) as error:
                self._failure = error_text(error)
                continue
            if failure := cases.overrun(self._problem) or (None if written else "it writes nothing"):
                self._failure = failure
                continue
            self._outputs |= written
            found.append(config)
            if len(found) == count:
                break
        return found

    def _written_by(self, config: Any) -> set[int]:
        """An output from `torch.empty` may hold the right answer already, so the recorded contents may hide a write."""
        scrambled = [inputs.scrambled(old, place) if is_float(old) else old for place, old in enumerate(self._before)]
        written = self._changed(config, scrambled) | self._changed(config, self._before)
        for place, old in enumerate(self._before):
            if not written and not is_float(old):
                # Of all integers, 0 is the least likely to send a kernel out of bounds.
                written = self._changed(config, _with(self._before, place, torch.zeros_like(old))) & {place}
                self._before = _with(self._before, place, torch.zeros_like(old)) if written else self._before
        return written

    def _changed(self, config: Any, before: Contents) -> set[int]:
        after = cases.run(self._problem, config, before)
        return {place for place, old in enumerate(before) if after[place] is not old}

    def _poison_outputs(self) -> None:
        """Fills with NaN each float output whose earlier content changes no voter's result."""
        # Some configurations add to what the caller has zeroed, where the voters may all overwrite it.
        may_accumulate = "atomic_" in self._problem.source
        places = [place for place in sorted(self._outputs) if is_float(self._before[place])]
        places = [place for place in places if not (may_accumulate and inputs.is_constant(self._before[place]))]
        unpoisoned = [Case(self._problem, config, self._before) for config in self._voters] if places else []
        for place in places:
            before = _with(self._before, place, inputs.poison(self._before[place]))
            if all(
                self._ignores_poison(config, case, before)
                for config, case in zip(self._voters, unpoisoned, strict=True)
            ):
                self._before = before
                self._write_only.add(place)

    def _ignores_poison(self, config: Any, unpoisoned: Case, before: Contents) -> bool:
        after = cases.run(self._problem, config, before)
        for place, old in enumerate(unpoisoned.before):
            if before[place] is not old:
                # Where the poison is left, the run without it must have left the recorded content.
                is_left = bits(after[place]) == bits(before[place])
                after[place] = torch.where(is_left, bits(old), bits(after[place])).view(old.dtype)
        return unpoisoned.fault(after) is None

    def _groups(self, voters: list[Any], before: Contents, is_probe: bool = False) -> list[tuple[Case, list[Any]]]:
        """The voters that agree with each other, each group with its first member's output."""
        groups: list[tuple[Case, list[Any]]] = []
        for config in sorted(voters, key=self._place_of):
            after = cases.run(self._problem, config, before) if groups else []
            members = next((members for case, members in groups if case.fault(after) is None), None)
            if members is None:
                groups.append((Case(self._problem, config, before, is_probe), [config]))
            else:
                members.append(config)
        return groups

    def _choose(self, groups: list[tuple[Case, list[Any]]]) -> tuple[Case, list[Any]]:
        """The majority. In a tie, the group that leaves the least unwritten, and then the earliest."""
        case, members = max(
            groups,
            key=lambda group: (len(group[1]), sum(_finite_part(group[0].after[place]) for place in self._outputs)),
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


def _with(contents: Contents, place: int, content: Any) -> Contents:
    return [*contents[:place], content, *contents[place + 1 :]]


def _finite_part(content: Any) -> float:
    return float(widened(content).isfinite().sum()) / len(content) if is_float(content) else 1.0


def _has_numbers(content: Any) -> bool:
    return bool((widened(content).nan_to_num(0.0, 0.0, 0.0) if is_float(content) else content).any())
