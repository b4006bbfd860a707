"""Tunes Triton kernels as they are: `record` a program's launches, `tune` them, and `apply` the result."""

import importlib.util

if _missing := [name for name in ("numpy", "torch", "triton") if importlib.util.find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"tunefleet.triton needs more packages: pip install {' '.join(_missing)}", name=_missing[0]
    )

from . import drivers
from .applying import Applied, apply
from .recorder import record
from .recording import Launch, Recording
from .tuning import Result, tune

__all__ = ["Applied", "Launch", "Recording", "Result", "apply", "record", "tune"]

# Packages ask the driver for its target while they are imported.
drivers.allow_interpreting()
