"""Makes TVM write GPU binaries, on a machine that needs no GPU, driver or toolkit.

Without its CUDA runtime, TVM exports CUDA source, which whoever loads the library must compile.
"""

import contextlib
import hashlib
import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tvm
from tvm.support import nvcc
from tvm.target import Target

from ..errors import TunefleetError
from . import cuda_export, cuda_limits, cuda_nvptx

_EXTRAS = {"cuda": "tvm-cuda", "nvptx": "tvm-nvptx"}
_FIRST_NVRTC_WITH_CACHE = (12, 9)


@contextlib.contextmanager
def compiling(target: Target, *, check_limits: bool = False) -> Iterator[None]:
    """A library that is both built and exported inside this holds cubins for the target. It does nothing for a CPU.

    `check_limits` refuses a kernel that the target could not launch. TVM's hooks are global, so build in one thread.
    """
    kind = target.kind.name
    if kind not in _EXTRAS:
        yield
        return
    if kind == "nvptx":
        cuda_nvptx.allow_float16()
    generate, pack = (tvm.get_global_func(name) for name in (f"target.build.{kind}", "codegen.codegen_blob"))
    # The PTX to assemble, under the PTX that TVM's module holds.
    mended: dict[str, str] = {}

    def build(kernels: tvm.IRModule, target: Target) -> Any:
        if check_limits:
            cuda_limits.check(kernels, target)
        if kind == "cuda":
            return generate(kernels, target)
        module = generate(cuda_nvptx.mend_barriers(kernels), target)
        mended[module.inspect_source("ptx")] = cuda_nvptx.ptx_with_entries(module, target)
        return module

    def to_cubin(code: str) -> bytes:
        return _compile(code, target) if kind == "cuda" else cuda_nvptx.assemble(mended.get(code, code), target)

    hooks: dict[str, Any] = {
        f"target.build.{kind}": build,
        # With its CUDA runtime TVM compiles as it builds. Otherwise the first chance is when it exports.
        "tvm_callback_cuda_compile": lambda source: _compile(source, target),
        "codegen.codegen_blob": lambda blob, *rest: pack(cuda_export.with_cubins(blob, to_cubin), *rest),
        "tvm_callback_libdevice_path": lambda _: _pathfinder().find_bitcode_lib("device"),
    }
    with contextlib.ExitStack() as restore:
        for name, hook in hooks.items():
            restore.callback(tvm.register_global_func, name, tvm.get_global_func(name), override=True)
            tvm.register_global_func(name, hook, override=True)
        yield


def require_compiler(target: Target) -> None:
    """Builds one small kernel. What stops it would stop every candidate, and each would cost a trial."""
    kind = target.kind.name
    try:
        with compiling(target):
            library = tvm.tirx.build(_probe(), target=target)
            tvm.get_global_func("runtime.ModulePackImportsToLLVM")(library, False, "llvm", "")
    except Exception as error:
        cause = " ".join(str(error).strip().splitlines()[-3:]).strip(" \0")
        if "gpu-architecture" in cause or "UNSUPPORTED_ARCH" in cause:
            key = "arch" if kind == "cuda" else "mcpu"
            fix = f'name the measurers\' GPU, as in {{"kind": "{kind}", "{key}": "sm_90"}}; CUDA 13 starts at sm_75'
        else:
            fix = f"install the compiler and its headers: pip install 'tunefleet[{_EXTRAS[kind]}]'"
        raise TunefleetError(f"no kernel can be built for {kind} {_arch(target)} here ({cause}); {fix}") from None


def _arch(target: Target) -> str:
    return str(target.attrs["arch" if target.kind.name == "cuda" else "mcpu"])


def _probe() -> tvm.IRModule:
    """Reverses an array through shared memory, so it needs a barrier. Its mathematics needs NVIDIA's files."""
    source = tvm.te.placeholder((32,), "float16")
    staged = tvm.te.compute((32,), lambda i: tvm.te.exp(source[i]) * source[i] + source[0], name="staged")
    out = tvm.te.compute((32,), lambda i: staged[31 - i], name="out")
    schedule = tvm.s_tir.Schedule(tvm.te.create_prim_func([source, out]))
    first, second = schedule.get_sblock("staged"), schedule.get_sblock("out")
    block, thread = schedule.split(schedule.get_loops(second)[0], [1, 32])
    schedule.compute_at(first, block)
    schedule.set_scope(first, 0, "shared")
    schedule.bind(block, "blockIdx.x")
    for loop in (thread, schedule.get_loops(first)[-1]):
        schedule.bind(loop, "threadIdx.x")
    return schedule.mod


def _pathfinder() -> Any:
    """NVIDIA's own search, through its wheels, conda and the toolkit. It comes with `cuda-bindings`."""
    return importlib.import_module("cuda.pathfinder")


def _compile(source: str, target: Target) -> bytes:
    """Through TVM's own call of NVRTC, so that the options are those of a library that stock TVM builds."""
    headers = {name: _pathfinder().find_nvidia_header_directory(name) for name in ("cudart", "cccl")}
    if missing := [name for name, folder in headers.items() if folder is None]:
        raise RuntimeError(f"the headers of {' and '.join(missing)} are missing")
    options = [f"-I{folder}" for folder in headers.values()]
    # NVRTC would start the driver to reach its cache, and no candidate is compiled twice.
    if tuple(importlib.import_module("cuda.bindings.nvrtc").nvrtcVersion()[1:]) >= _FIRST_NVRTC_WITH_CACHE:
        options.append("--no-cache")
    # TVM insists on a toolkit's folder, and knows nothing of wheels.
    with _variable("CUDA_PATH", str(Path(headers["cudart"]).parent)):
        cubin = bytes(nvcc.compile_cuda(source, "cubin", _arch(target), options, compiler="nvrtc"))
    # TVM honours this variable only for nvcc.
    if dump := os.environ.get("TVM_KERNEL_DUMP"):
        folder = Path(dump, hashlib.sha256(source.encode()).hexdigest()[:16])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tvm_kernels.cu").write_text(source)
        (folder / "tvm_kernels.cubin").write_bytes(cubin)
    return cubin


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
