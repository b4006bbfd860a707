"""What a `tune_kernel` call says about one kernel."""

import inspect
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Refused

DEFAULT_ATOL = 1e-6
DEFAULT_ITERATIONS = 7
# The limit of a measurer's `--min-samples`.
_MAX_ITERATIONS = 65_535
# Kernel Tuner compares with `numpy.allclose`, and leaves it its own relative tolerance.
RELATIVE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Call:
    kernel_name: str
    kernel_source: Any
    problem_size: Any
    arguments: Sequence[Any]
    tune_params: Mapping[str, Iterable[Any]]
    grid_div_x: Any = None
    grid_div_y: Any = None
    grid_div_z: Any = None
    restrictions: Any = None
    answer: Sequence[Any] | None = None
    atol: float = DEFAULT_ATOL
    verify: Any = None
    lang: str | None = None
    platform: int = 0
    smem_args: Mapping[str, Any] | None = None
    cmem_args: Mapping[str, Any] | None = None
    texmem_args: Any = None
    compiler: str | None = None
    compiler_options: Sequence[str] | None = None
    defines: Mapping[str, Any] | None = None
    log: Any = None
    iterations: int = DEFAULT_ITERATIONS
    block_size_names: Sequence[str] | None = None
    cache: Any = None
    metrics: Mapping[str, Any] | None = None
    simulation_mode: bool | None = None
    observers: Any = None
    objective: str | None = None
    objective_higher_is_better: bool | None = None
    objectives: Any = None
    outputs: Sequence[int] | None = None
    name: str | None = None
    weight: float = 1

    def __post_init__(self) -> None:
        for keyword, why in _UNSUPPORTED.items():
            if getattr(self, keyword):
                raise unsupported(keyword, why)
        if not (isinstance(self.iterations, numbers.Integral) and 1 <= self.iterations <= _MAX_ITERATIONS):
            raise Refused(f"`iterations` must be an integer from 1 to {_MAX_ITERATIONS:,}, and is {self.iterations!r}")
        if not (isinstance(self.atol, numbers.Real) and float(self.atol) >= 0):
            raise Refused(f"`atol` must be a number that is 0 or more, and is {self.atol!r}")
        if not isinstance(self.tune_params, Mapping):
            raise Refused("`tune_params` must be a dictionary from names to lists of values")
        if self.cache and not isinstance(self.cache, str | os.PathLike):
            raise Refused(f"`cache` must be a file's name, and is {self.cache!r}")
        # It is first called after the search, where a mistake would cost the whole run.
        if self.verify is not None and not (_accepts(self.verify) or _accepts(self.verify, atol=0)):
            raise Refused("`verify` must be a function of the answer and the outputs, and may also take `atol`")

    def verify_keywords(self) -> dict[str, float]:
        return {"atol": self.atol} if _accepts(self.verify, atol=0) else {}


def _accepts(function: Any, **keywords: object) -> bool:
    try:
        inspect.signature(function).bind(None, None, **keywords)
    except TypeError:
        return False
    return True


_UNSUPPORTED = {
    "platform": "it is for OpenCL, and only CUDA and C are tuned",
    "texmem_args": "a texture needs a `launcher` in a campaign file; see docs/cuda.md",
    "log": "configure the logger `tunefleet` with the `logging` module",
    "simulation_mode": "replay the cache as the `recording` of a `replay` task; see docs/campaign.md",
    "observers": "only time is measured",
    "objectives": "there is one objective; name it in `objective`",
}


def device_variables(device: int) -> dict[str, str]:
    """The environment in which this process's GPU number `device` is the first."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not (isinstance(device, numbers.Integral) and device >= 0):
        raise Refused(f"`device` must be a GPU's number, and is {device!r}")
    if device == 0:
        return {}
    if listed is not None and device >= len(listed.split(",")):
        raise Refused(f"`device` is {device}, and CUDA_VISIBLE_DEVICES={listed!r} has no such entry")
    return {"CUDA_VISIBLE_DEVICES": str(device) if listed is None else listed.split(",")[device].strip()}


def unsupported(what: str, why: str) -> Refused:
    return Refused(f"`{what}` is not supported: {why}")
