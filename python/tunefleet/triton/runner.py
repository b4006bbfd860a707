"""The persistent command behind every Triton task. One process of each stage serves all kernels and shapes."""

import os
import platform
import sys
from pathlib import Path
from typing import Any

from ..resident import LaunchError, Request, serve

INTERPRET_FLAG = "--interpret"


class _Runner:
    """Triton reads settings as it is imported, so that waits until the first request has named the cache."""

    def __init__(self) -> None:
        self._stage: Any = None

    def start(self, request: Request) -> object:
        cache = Path(request["cache"])
        os.environ |= {
            "TRITON_CACHE_DIR": str(cache / "triton"),
            "TRITON_INTERPRET": str(int(INTERPRET_FLAG in sys.argv)),
        }
        try:
            import torch
            import triton

            from . import compiling, drivers, measuring
        except ImportError as error:
            needs = "PyTorch, NumPy and Triton 3.6 or later"
            raise LaunchError(f"{sys.executable} needs {needs} to measure Triton kernels: {error}") from None
        torch.set_num_threads(1)
        drivers.allow_interpreting()
        if not drivers.is_interpreting():
            # This hashes all of Triton, which the first configuration would otherwise be charged for.
            triton.runtime.cache.triton_key()
        if request["stage"] == "compile":
            self._stage = compiling.Compiler(cache)
            return None
        if drivers.is_interpreting():
            self._stage = measuring.Measurer(cache, torch.device("cpu"))
            return {}
        if not torch.cuda.is_available():
            raise LaunchError(f"the PyTorch {torch.__version__} of {sys.executable} finds no GPU")
        device = triton.runtime.driver.active.get_active_torch_device()
        # This opens the GPU's context, for the same reason.
        torch.zeros(1, device=device)
        # Kernels that make their own tensor descriptors ask the program for a workspace.
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
        self._stage = measuring.Measurer(cache, device)
        return drivers.describe_target()

    def serve(self) -> None:
        serve(
            lambda request: self._stage.prepare(request),
            lambda request: self._stage.measure(request),
            lambda request: self._stage.audit(request),
            start=self.start,
            compile=lambda request: self._stage.compile(request),
            toolchain=_toolchain,
        )


def _toolchain() -> str:
    """`tuning` reads the device's name from its end."""
    from . import drivers

    versions = [f"{name} {sys.modules[name].__version__}" for name in ("torch", "triton")]
    return f"Python {platform.python_version()}, {', '.join(versions)}, on {drivers.device_name()}"


if __name__ == "__main__":
    _Runner().serve()
