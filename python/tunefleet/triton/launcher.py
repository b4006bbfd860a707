"""Launches a kernel inside the user's program, with no benchmarking."""

from collections.abc import Callable, Hashable
from typing import Any

from triton.runtime.errors import InterpreterError

from . import configs
from .kernels import BUILD_ERRORS, Call, Kernel
from .shapes import Shapes

_CACHED_SHAPES = 4096

Rank = Callable[[Call, list[Any]], list[Any]]
"""Orders the configurations to try for a launch, given the kernel's own for it."""


class Launcher:
    def __init__(self, kernel: Kernel, rank: Rank = lambda call, own: own) -> None:
        self.kernel, self.shapes, self._rank = kernel, Shapes(kernel), rank
        self._choices: dict[Hashable, list[Any]] = {}
        tuner = kernel.autotuner
        self._resets = bool(tuner and len(tuner.configs) > 1 and (tuner.reset_to_zero or tuner.user_defined_pre_hook))
        self._autotuner_keys: set[Hashable] = set()

    def choices(self, signature: Hashable, call: Call) -> list[Any]:
        """The configurations that have not failed to build for this shape, the best first."""
        choices = self._choices.get(signature)
        if choices is None:
            if len(self._choices) >= _CACHED_SHAPES:
                self._choices = {}
            own = self.kernel.pruned_configs(call) if self.kernel.autotuner else [configs.of_plain_kernel({})]
            choices = self._choices[signature] = self._rank(call, own)
        return choices

    def run(self, signature: Hashable, call: Call) -> Any:
        """Uses the first choice that builds. Triton's autotuner passes over the others in the same way."""
        kernel, choices = self.kernel, self.choices(signature, call)
        if self._resets:
            self._reset_once(choices[0], call)
        while True:
            try:
                if kernel.autotuner:
                    kernel.autotuner.best_config = choices[0]
                return kernel.run(choices[0], call)
            except Exception as error:
                if len(choices) == 1 or not self._may_try_another(error, choices[0]):
                    raise
                choices = self._choices[signature] = choices[1:]

    def _may_try_another(self, error: Exception, config: Any) -> bool:
        if isinstance(error, InterpreterError):
            # The interpreter meets a `static_assert` only as it runs. After another error it may have written.
            return "AssertionError" in str(error)
        # A GPU's launch raises only if it has not begun, as for a grid that is too tall or a fault in the compiler.
        return isinstance(error, BUILD_ERRORS) or not any(config is own for own in self.kernel.configs)

    def _reset_once(self, config: Any, call: Call) -> None:
        """Triton zeroes the `reset_to_zero` tensors on the first launch for each key, and a program may count on it."""
        autotuner: Any = self.kernel.autotuner
        named = {name: value for name, value in self.kernel.named(call).items() if name in self.kernel.arg_names}
        types = [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
        key = (*(named[name] for name in autotuner.keys if name in named), *types)
        if key not in self._autotuner_keys and key not in autotuner.cache:
            self._autotuner_keys.add(key)
            autotuner.pre_hook(self.kernel.hook_arguments(config, call), reset_only=True)
