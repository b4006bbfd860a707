"""Lets Triton interpret and compile where there is no GPU, and names the device that kernels run on."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

INTERPRETER = "triton-interpreter"
"""The device class of Triton's interpreter, whose times say nothing about any processor."""


def is_interpreting() -> bool:
    return bool(triton.knobs.runtime.interpret)


def device_name() -> str:
    if is_interpreting():
        return INTERPRETER
    return str(torch.cuda.get_device_name()) if torch.cuda.is_available() else "no GPU"


def describe_target() -> dict[str, Any]:
    """What a compiler must know of the current GPU, as JSON."""
    target = driver.active.get_current_target()
    properties = driver.active.utils.get_device_properties(driver.active.get_current_device())
    return {"backend": target.backend, "arch": target.arch, "warp_size": target.warp_size, "properties": properties}


def compile_for(target: Mapping[str, Any]) -> None:
    """Makes Triton compile for what `describe_target` described, in a process that has no GPU."""
    gpu = GPUTarget(target["backend"], target["arch"], target["warp_size"])
    driver.set_active(_OfflineDriver(gpu, target["properties"]))


def allow_interpreting() -> None:
    """Triton's autotuner and many packages ask for a driver even under the interpreter, and fail without a GPU."""
    if is_interpreting():
        try:
            driver.active.get_current_target()
        except RuntimeError:
            driver.set_active(_OfflineDriver(GPUTarget("cpu", 0, 32), {}))


class _OfflineDriver:
    """The part of Triton's driver interface that is used before a kernel is loaded."""

    def __init__(self, target: Any, properties: Mapping[str, Any]) -> None:
        self._target, self._properties, self.utils = target, properties, self

    def get_current_target(self) -> Any:
        return self._target

    def get_device_properties(self, device: object) -> Mapping[str, Any]:
        return self._properties

    def get_current_device(self) -> str:
        """Triton keeps each device's compiled kernels apart, so each target must pass for another device."""
        return str(self._target)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _benchmark_once


def _benchmark_once(call: Callable[[], object], quantiles: Sequence[float], **_: object) -> list[float]:
    started = time.perf_counter()
    call()
    return [1e3 * (time.perf_counter() - started)] * len(quantiles)
