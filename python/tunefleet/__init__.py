"""The client for tunefleet, a tuning service for GPU kernels. `tunefleet.tvm` tunes TVM models."""

from typing import TYPE_CHECKING

from .client import Client
from .dispatch import Dispatch
from .embedded import connect
from .errors import Blocked, DispatchError, NoConfiguration, Refused, Replaced, TunefleetError, Unavailable
from .resident import CompileError, LaunchError, Stage, WrongResult, stage
from .search import Candidate, Grant, Search
from .timed import TimedTask, task, tune
from .views import Best, Damaged, Status, TaskStatus, Trial, Winner

__all__ = [
    "Best",
    "Blocked",
    "Candidate",
    "Client",
    "CompileError",
    "Damaged",
    "Dispatch",
    "DispatchError",
    "Grant",
    "LaunchError",
    "NoConfiguration",
    "Refused",
    "Replaced",
    "Search",
    "Stage",
    "Status",
    "TaskStatus",
    "TimedTask",
    "Trial",
    "TunefleetError",
    "Unavailable",
    "Winner",
    "WrongResult",
    "connect",
    "stage",
    "task",
    "tune",
]

# These need NumPy, and are not sent to measurers. So they are imported on first use, and never by `import *`.
if TYPE_CHECKING:
    from .kernel_tuner.outputs import run_kernel as run_kernel
    from .kernel_tuner.tuning import tune_kernel as tune_kernel
    from .kernel_tuner.tuning import tune_kernels as tune_kernels
else:

    def __getattr__(name: str) -> object:
        if name not in ("run_kernel", "tune_kernel", "tune_kernels"):
            raise AttributeError(f"module 'tunefleet' has no attribute {name!r}")
        from .kernel_tuner import outputs, tuning

        return getattr(outputs if name == "run_kernel" else tuning, name)
