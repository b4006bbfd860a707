"""The client for tunefleet, a tuning service for GPU kernels. `tunefleet.tvm` tunes TVM models."""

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
