"""Finds by trial which buffers a launch writes, and which of those it also reads. Triton's kernels do not say."""

from typing import Any

import torch

from . import cases, inputs
from .cases import Case, Contents
from .problem import Problem, bits, is_float


class Outputs:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.before = problem.recorded_contents()
        self.written: set[int] = set()
        self.write_only: set[int] = set()
        self.poisoned: set[int] = set()
        self._has_atomics = "atomic_" in problem.source

    @property
    def updated(self) -> set[int]:
        return self.written - self.write_only

    def written_by(self, config: Any) -> set[int]:
        """An output from `torch.empty` may hold the right answer already, so the recorded contents may hide a write."""
        scrambled = [inputs.scattered(old, place) if is_float(old) else old for place, old in enumerate(self.before)]
        written = self._changed(config, scrambled) | self._changed(config, self.before)
        for place, old in enumerate(self.before):
            # Zeros could mislead a kernel that reads them, so they go only where a store is likely.
            is_suspect = not written or place in self._problem.maybe_stored
            if is_suspect and place not in written and not is_float(old) and bool(old.any()):
                zeroed = _with(self.before, place, torch.zeros_like(old))
                if place in self._changed(config, zeroed):
                    written.add(place)
                    self.before = zeroed
        return written

    def poison(self, voters: list[Any]) -> None:
        """Fills each output whose earlier content changes no voter's result with values that are not the answer."""
        plain = [Case(self._problem, config, self.before) for config in voters]
        for place in sorted(self.written):
            content = self.before[place]
            # Another configuration may add to what the caller has zeroed, where the voters all overwrite it.
            may_accumulate = self._has_atomics and inputs.is_constant(content)
            if is_float(content):
                poison = inputs.poison(content)
            elif may_accumulate or (self._has_atomics and "while " in self._problem.source):
                # It may be a lock, and the kernel would wait for ever.
                continue
            else:
                # It may be an index that the kernel reads, so 0 or 1 is tried first.
                harmless = torch.full_like(content, int(not content.any()))
                if not self._is_overwritten(place, harmless, voters[:1], plain, is_distinct=False):
                    continue
                poison = ~plain[0].after[place]
            if self._is_overwritten(place, poison, voters, plain, is_distinct=True):
                self.write_only.add(place)
                if not may_accumulate:
                    self.poisoned.add(place)
                    self.before = _with(self.before, place, poison)

    def to_restore(self, config: Any) -> set[int]:
        """The buffers to put back between timed launches, around which the autotuner's hooks do not run."""
        if self._problem.kernel.has_hooks:
            return self._problem.scratch | self.written | self._changed(config, self.before, launches=0)
        return self._problem.scratch | (self.written if self._has_atomics else self.updated)

    def _changed(self, config: Any, before: Contents, launches: int = 1) -> set[int]:
        after = cases.run(self._problem, config, before, launches)
        return {place for place, old in enumerate(before) if after[place] is not old}

    def _is_overwritten(self, place: int, fill: Any, voters: list[Any], plain: list[Case], is_distinct: bool) -> bool:
        """Whether the voters give their results with `fill` in one buffer too. `is_distinct`: it is no answer."""
        before, is_written = _with(self.before, place, fill), False
        for config, case in zip(voters, plain, strict=False):
            after = cases.run(self._problem, config, before)
            is_written |= after[place] is not fill
            for other in {place, *self.poisoned}:
                is_left = bits(after[other]) == bits(before[other])
                # NaN also stays where it is read and written back, however small the update that it hides.
                is_changed = bits(case.after[other]) != bits(case.before[other])
                if is_distinct and bool((is_left & is_changed).any()):
                    return False
                after[other] = torch.where(is_left, bits(case.after[other]), bits(after[other])).view(
                    before[other].dtype
                )
            if case.fault(after):
                return False
        return is_written


def _with(contents: Contents, place: int, content: Any) -> Contents:
    return [*contents[:place], content, *contents[place + 1 :]]
