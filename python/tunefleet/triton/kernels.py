"""One view of a kernel, whichever of `@triton.autotune`, `@triton.heuristics` and `@triton.jit` it has."""

import copy
import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
from triton.compiler.errors import CompilationError
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from . import decoding, encoding
from .encoding import Document

BUILD_ERRORS = (CompilationError, OutOfResources, PTXASError)
"""Raised before a kernel runs, so another configuration can still be tried on the same arguments."""


class Unsupported(Exception):
    """A kernel or a launch that cannot be tuned. The message says why."""


class Call(NamedTuple):
    """What a kernel's `run` was given. The keywords include `grid` and `warmup`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def error_text(error: BaseException) -> str:
    """Triton's own text starts with many lines of source, and leaves the cause to a chained exception."""
    while error.__cause__ is not None and not getattr(error, "error_message", None):
        error = error.__cause__
    message = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def name_of(entry: Any) -> str:
    while not inspect.isfunction(entry) and hasattr(entry, "fn"):
        entry = entry.fn
    return str(getattr(entry, "__name__", type(entry).__name__))


class Kernel:
    """`entry` is the autotuner if there is one. Heuristics above it see no configuration, and so do not matter."""

    def __init__(self, entry: Any) -> None:
        self.name = name_of(entry)
        self.autotuner = entry if isinstance(entry, Autotuner) else None
        self._inner = layer = entry.fn if self.autotuner else entry
        self._heuristics: list[dict[str, Any]] = []
        while isinstance(layer, Heuristics):
            self._heuristics.append(layer.values)
            layer = layer.fn
        if not isinstance(layer, JITFunction | InterpretedFunction):
            raise Unsupported(f"a {type(layer).__name__} lies between its autotuner and its `@triton.jit`")
        self._jit = layer
        parameters = inspect.signature(layer.fn).parameters
        if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters.values()):
            raise Unsupported("it takes `*args`")
        self.arg_names = list(parameters)
        self.constexprs = {name for name, found in parameters.items() if "constexpr" in str(found.annotation)}
        self.defaults = {name: found.default for name, found in parameters.items() if found.default is not found.empty}
        self.computed = {name for values in self._heuristics for name in values}

    @functools.cached_property
    def document(self) -> Document:
        return self._encode(list(self.configs))

    def _encode(self, configs: list[Any]) -> Document:
        parts: dict[str, Any] = {"jit": self._jit, "heuristics": self._heuristics}
        if tuner := self.autotuner:
            parts["autotuner"] = {
                "configs": configs,
                "key": list(tuner.keys),
                "reset_to_zero": tuner.reset_to_zero,
                "restore_value": tuner.restore_value,
                "pre_hook": tuner.pre_hook if tuner.user_defined_pre_hook else None,
                "post_hook": tuner.post_hook if tuner.user_defined_post_hook else None,
                "prune_configs_by": {"early_config_prune": tuner.early_config_prune},
            }
        return encoding.encode(parts)

    @functools.cached_property
    def fingerprint(self) -> str:
        if not (self.autotuner and self.autotuner.early_config_prune):
            return encoding.fingerprint(self.document)
        # Some pruning functions edit the configurations, so those may differ with what has run before.
        names = sorted({name for config in self.configs for name in config.kwargs})
        return encoding.fingerprint(self._encode(names))

    @classmethod
    def from_document(cls, document: Document) -> "Kernel":
        parts = decoding.decode(document)
        entry = parts["jit"]
        for values in reversed(parts["heuristics"]):
            entry = triton.heuristics(values)(entry)
        return cls(triton.autotune(**parts["autotuner"])(entry) if "autotuner" in parts else entry)

    @property
    def configs(self) -> Sequence[Any]:
        return self.autotuner.configs if self.autotuner else ()

    @property
    def has_hooks(self) -> bool:
        """Whether its autotuner does anything around a launch that it benchmarks."""
        tuner = self.autotuner
        return bool(tuner and (tuner.reset_to_zero or tuner.restore_value or tuner.user_defined_pre_hook))

    def named(self, call: Call) -> dict[str, Any]:
        return dict(zip(self.arg_names, call.args, strict=False), **call.kwargs)

    def _positional(self, call: Call) -> dict[str, Any]:
        return dict(zip(self.arg_names, call.args, strict=False))

    def pruned_configs(self, call: Call) -> list[Any]:
        """Those that Triton's autotuner would choose among."""
        if len(self.configs) <= 1:
            return list(self.configs)
        # It keeps the arguments in itself, where another thread's launch could replace them.
        autotuner: Any = copy.copy(self.autotuner)
        autotuner.nargs = self._positional(call)
        return list(autotuner.prune_configs(call.kwargs))

    def allows(self, config: Any, call: Call) -> bool:
        """Whether the kernel's pruning keeps a configuration that is not its own.

        It goes among the own ones, because many pruning functions keep something of any list that they get.
        """
        if not (self.autotuner and self.autotuner.early_config_prune):
            return True
        wanted = config.all_kwargs()
        copies = [copy.copy(other) for other in [*self.configs, config]]
        for other in copies:
            other.kwargs = dict(other.kwargs)
        kept = self.autotuner.early_config_prune(copies, self._positional(call), **call.kwargs)
        return any(other.all_kwargs() == wanted for other in kept or ())

    def hook_arguments(self, config: Any, call: Call) -> dict[str, Any]:
        return {**self.named(call), **config.all_kwargs()}

    def grid_arguments(self, config: Any, call: Call) -> dict[str, Any]:
        named = self.hook_arguments(config, call)
        for values in self._heuristics:
            for name, heuristic in values.items():
                named[name] = heuristic(dict(named))
        return {**self.defaults, **named}

    def run(self, config: Any, call: Call) -> Any:
        """Launches as Triton does once it has chosen `config`, which also overrides a plain kernel's arguments."""
        settings = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook({**self.named(call), **settings})
        args = call.args
        if self.autotuner is None and config.kwargs:
            args = tuple(settings.pop(name, value) for name, value in zip(self.arg_names, args, strict=False))
        return self._inner.run(*args, **{**call.kwargs, **settings})
