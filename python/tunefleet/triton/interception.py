"""Sends the launches of all Triton kernels to a handler, by wrapping the `run` methods of Triton's classes."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from .kernels import Call

Handler = Callable[[Any, Call], Any]
"""Launches a kernel and gives Triton's result, or gives `NotImplemented` to leave the launch to Triton."""

_CLASSES = (Autotuner, Heuristics, InterpretedFunction, JITFunction)

_lock = threading.Lock()
# Only the last is asked. It is a tuple so that a launch on another thread sees it whole.
_handlers: tuple[Handler, ...] = ()
_wrapped: dict[Any, tuple[Any, Any]] = {}


class _ThreadState(threading.local):
    is_launching = False


_thread = _ThreadState()


def add(handler: Handler, *, first: bool = True) -> None:
    """With `first`, it gets the launches until it is removed. Otherwise it gets them while there is no other."""
    global _handlers
    with _lock:
        _handlers = (*_handlers, handler) if first else (handler, *_handlers)
        for kind in _CLASSES:
            if kind not in _wrapped:
                _wrapped[kind] = kind.run, _wrap(kind.run)
                kind.run = _wrapped[kind][1]


def remove(handler: Handler) -> None:
    global _handlers
    with _lock:
        _handlers = tuple(other for other in _handlers if other != handler)
        for kind, (original, wrapper) in list(_wrapped.items()):
            # Where another library has wrapped ours in turn, ours stays and passes everything on.
            if not _handlers and kind.run is wrapper:
                kind.run = original
                del _wrapped[kind]


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def run(entry: Any, /, *args: Any, **kwargs: Any) -> Any:
        handlers = _handlers
        if not handlers or _thread.is_launching or kwargs.get("warmup") or _is_above_autotuner(entry):
            return original(entry, *args, **kwargs)
        # A kernel's layers call each other's `run`, and only the outermost is the user's launch.
        _thread.is_launching = True
        try:
            result = handlers[-1](entry, Call(args, kwargs))
            return original(entry, *args, **kwargs) if result is NotImplemented else result
        finally:
            _thread.is_launching = False

    return run


def _is_above_autotuner(entry: Any) -> bool:
    layer = entry
    while isinstance(layer, Heuristics):
        layer = layer.fn
    return layer is not entry and isinstance(layer, Autotuner)
