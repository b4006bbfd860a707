"""Tunes Triton kernels as they are: `record` a program's launches, `tune` them, and `apply` the result."""

from . import drivers
from .applying import Applied, apply
from .recorder import record
from .recording import Launch, Recording
from .tuning import Result, tune

__all__ = ["Applied", "Launch", "Recording", "Result", "apply", "record", "tune"]

# Packages ask the driver for its target while they are imported.
drivers.allow_interpreting()
