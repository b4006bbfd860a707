"""Tunes Relax modules: MetaSchedule searches and builds here, and tunefleet allocates and measures."""

try:
    from .shapes import bind
    from .tuning import Interrupted, Result, tune
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install the `tvm` extra: pip install 'tunefleet[tvm]'") from error

__all__ = ["Interrupted", "Result", "bind", "tune"]
