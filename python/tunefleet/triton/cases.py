"""Runs a configuration on given contents, and compares what it leaves with a reference's."""

import contextlib
from collections.abc import Iterator, Set
from typing import Any

import torch

from . import drivers, inputs
from .comparison import RightContent, tolerance_of
from .problem import Problem, bits, is_float

Contents = list[Any]
"""The elements of each of a problem's buffers. They are never changed in place."""

BY_FUNCTION = None
"""In place of a configuration: the user's reference function."""

_PERTURBED_RUNS = 3


@contextlib.contextmanager
def hooked(problem: Problem, config: Any, before: Contents) -> Iterator[None]:
    """Loads the contents, and calls the autotuner's hooks around the block, as Triton does when it benchmarks."""
    for memory, content in zip(problem.memory, before, strict=True):
        memory.fill(content)
    autotuner = problem.kernel.autotuner
    if autotuner is None:
        yield
        return
    arguments = problem.kernel.hook_arguments(config or problem.own[0], problem.call)
    autotuner.pre_hook(arguments)
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
        raise
    finally:
        autotuner.post_hook(arguments, exception=failure)


def launch(problem: Problem, config: Any) -> None:
    if config is BY_FUNCTION:
        with torch.no_grad():
            problem.reference({**problem.kernel.defaults, **problem.kernel.named(problem.call)})  # type: ignore[misc]
    else:
        problem.kernel.run(config, problem.call)


def run(problem: Problem, config: Any, before: Contents, launches: int = 1) -> Contents:
    """The contents after the launch. A buffer that it did not change is the same object as in `before`."""
    with hooked(problem, config, before):
        for _ in range(launches):
            launch(problem, config)
        return contents_now(problem, before)


def contents_now(problem: Problem, before: Contents) -> Contents:
    pairs = zip(problem.memory, before, strict=True)
    return [old if torch.equal(bits(memory.elements), bits(old)) else memory.elements.clone() for memory, old in pairs]


def overrun(problem: Problem) -> str | None:
    """Whether the last launch wrote to a guard zone."""
    return next((f"it writes outside {memory.name}" for memory in problem.memory if not memory.is_guard_intact()), None)


class Case:
    """Contents before a launch, and what the `reference` configuration makes of them."""

    def __init__(
        self,
        problem: Problem,
        reference: Any,
        before: Contents,
        updated: Set[int] = frozenset(),
        is_probe: bool = False,
    ) -> None:
        """The `updated` buffers are those that the kernel both reads and writes."""
        self._problem, self._reference, self.before = problem, reference, before
        self.after = run(problem, reference, before)
        self.overrun = overrun(problem)
        self._is_widened = False
        rounds_to_tf32 = "dot(" in problem.source and not drivers.is_interpreting()
        self._outputs: dict[int, RightContent] = {}
        for place, (old, new) in enumerate(zip(before, self.after, strict=True)):
            if new is not old:
                relative = problem.options["tolerance"]
                if relative is None:
                    relative = tolerance_of(new, before, rounds_to_tf32)
                self._outputs[place] = RightContent(new, relative, is_probe, old if place in updated else None)

    def fault(self, after: Contents) -> str | None:
        """What is wrong with another configuration's contents. This may run the reference again."""
        if self._first_fault(after) and not self._is_widened:
            self._widen()
        return self._first_fault(after)

    def _first_fault(self, after: Contents) -> str | None:
        for place, memory in enumerate(self._problem.memory):
            if place in self._problem.scratch:
                continue
            if place in self._outputs:
                if fault := self._outputs[place].fault(after[place]):
                    return memory.name + fault
            elif after[place] is not self.before[place]:
                # The reference may have rewritten it with the numbers that it held, so rounding is allowed.
                relative = self._problem.options["tolerance"] or tolerance_of(after[place], self.before, False)
                if RightContent(self.before[place], relative, is_probe=False).fault(after[place]):
                    return f"it changes {memory.name}, which the reference leaves alone"
        return None

    def _widen(self) -> None:
        """Makes room where the output is ill-conditioned, or depends on the order of atomic operations."""
        self._is_widened = True
        for seed in range(_PERTURBED_RUNS):
            before = [inputs.perturbed(old, seed) if is_float(old) else old for old in self.before]
            after = run(self._problem, self._reference, before)
            for place, output in self._outputs.items():
                output.widen(after[place])
