"""The scheduler's answers. They are plain dictionaries, and a newer scheduler may add keys.

`tunefleet openapi` describes each key, and a test holds these types to that document.
"""

from typing import Any, Literal, TypedDict

Scalar = bool | int | float | str | None
Value = Scalar | list[Scalar] | tuple[Scalar, ...]
"""A tuple may be sent as a value. It comes back as a list, as JSON has it."""
Config = dict[str, Any]
"""Each is a `Value`. The caller knows which kind, and need not narrow it."""
State = Literal["running", "paused", "finished", "cancelled"]
Outcome = Literal["ok", "compile_error", "launch_error", "wrong_result", "crash", "timeout"]
Backend = Literal["c", "cuda", "command", "replay"]


class _TaskExtras(TypedDict, total=False):
    settled_outcomes: dict[Outcome, int]
    seeded_from: list[str]
    warnings: list[str]


class TaskStatus(_TaskExtras):
    id: str
    name: str
    aliases: list[str]
    family: str | None
    sizes: Config
    weight: float
    weights: dict[str, float]
    state: Literal["active", "draining", "retired"]
    reason: str | None
    backend: Backend
    device: str | None
    trials: int
    reused: int
    reused_from: str | None
    outcomes: dict[Outcome, int]
    best_ms: float | None
    best_config: Config | None
    confirmed: bool
    default_ms: float | None
    speedup_uncertainty: float | None
    listed: int
    """How many listed configurations it has: its default and its `configs`."""
    listed_untried: int
    listed_best_ms: float | None
    """The fastest valid one's time, from the same finals as `best_ms` where that is confirmed."""
    listed_best_config: Config | None
    toolchain: str | None
    """The toolchain behind `best_ms`. For a command, it is what the command stated."""
    gflops: float | None
    voided: int
    trials_since_gain: int
    patience: int | None
    remeasurements: int
    gpu_seconds: float
    waits_for_client: bool
    error: str | None


class Damaged(TypedDict):
    campaign: str
    error: str
    sound_trials: int
    """The trials before the damage, which `Client.repair` keeps."""


class ModelStatus(TypedDict):
    name: str
    latency_ms: float
    complete: bool
    target_ms: float | None
    target_met: bool


class FamilyStatus(TypedDict):
    name: str
    shapes: int
    retired: int
    weight: float
    trials: int
    gpu_seconds: float
    latency_ms: float
    mean_ms: float | None
    default_latency_ms: float | None
    speedup_uncertainty: float | None
    complete: bool


class Budget(TypedDict, total=False):
    trials: int | None
    gpu_seconds: float | None
    wall_seconds: float | None


class Status(TypedDict):
    campaign: str
    state: State
    stop_reason: str | None
    trials: int
    remeasurements: int
    gpu_seconds: float
    wall_seconds: float
    latency_ms: float
    default_latency_ms: float | None
    speedup_uncertainty: float | None
    complete: bool
    budget: Budget
    progress: float | None
    share: float
    trials_since_gain: int
    patience: int | None
    open_rounds: int
    reissued_rounds: int
    superseded_trials: int
    obstacles: list[str]
    warnings: list[str]
    models: list[ModelStatus]
    tasks: list[TaskStatus]
    families: list[FamilyStatus]


class _Files(TypedDict, total=False):
    files: dict[str, str]
    """The hashes of the files that a client sent with the configuration, for `Client.file`."""


class MeasurerName(TypedDict):
    id: str
    host: str
    slot: int


class _TrialExtras(_Files, total=False):
    error: str
    clock_mhz: int
    measured_ms: float
    measurer: MeasurerName
    toolchain: str
    voided: bool
    """Present when the result no longer counts. Its configuration may be measured again."""


class Trial(_TrialExtras):
    """An entry of a task's cost history."""

    index: int
    task: str
    config: Config
    outcome: Outcome
    time_ms: float | None
    best_ms: float | None
    gain: bool
    reused: bool
    gpu_seconds: float
    compile_seconds: float


class _WinnerExtras(_Files, total=False):
    host: str
    clock_mhz: int
    speedup_uncertainty: float


class Winner(_WinnerExtras):
    name: str
    aliases: list[str]
    id: str
    backend: Backend
    source_hash: str
    sizes: Config
    device: str | None
    toolchain: str | None
    config: Config
    time_ms: float
    spread: float
    confirmed: bool
    default_ms: float | None
    speedup: float | None


class Best(TypedDict):
    campaign: str
    tasks: list[Winner]
    missing: list[str]


def has_ended(state: State) -> bool:
    return state in ("finished", "cancelled")
