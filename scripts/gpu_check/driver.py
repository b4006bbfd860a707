"""NVRTC and the CUDA driver through ctypes, sharing nothing with tunefleet."""

import ctypes
import math
import statistics
import tempfile
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

CHUNK_BYTES = 256 << 20
COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)
COMPUTE_MODE_ATTRIBUTE = 20
EXCLUSIVE_PROCESS = 3
MAX_DYNAMIC_SHARED_ATTRIBUTE = 8


@dataclass
class Launch:
    """A kernel whose parameters are all buffers."""

    function: c_void_p
    grid: tuple[int, int]
    block: tuple[int, int]
    shared_bytes: int
    buffers: list[int]


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if code := getattr(library, function)(*arguments):
        raise RuntimeError(f"{function} failed with code {code}")


class Gpu:
    """The first visible GPU. It has a context only within `with`, since an exclusive GPU allows only one."""

    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.device, self.stream = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), 0)

    def __enter__(self) -> "Gpu":
        self.call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), self.device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", byref(self.stream), 0)
        return self

    def __exit__(self, *error: object) -> None:
        """Frees the context's memory too."""
        self.call("cuDevicePrimaryCtxRelease_v2", self.device)

    def call(self, function: str, *arguments: object) -> None:
        call(self.cuda, function, *arguments)

    def attribute(self, number: int) -> int:
        self.call("cuDeviceGetAttribute", byref(value := c_int()), number, self.device)
        return value.value

    def architecture(self) -> str:
        return "sm_" + "".join(str(self.attribute(number)) for number in COMPUTE_CAPABILITY_ATTRIBUTES)

    def is_exclusive(self) -> bool:
        return self.attribute(COMPUTE_MODE_ATTRIBUTE) == EXCLUSIVE_PROCESS

    def occupy(self, spared_chunks: int) -> None:
        """Takes all the memory but some."""
        chunks: list[c_uint64] = []
        while self.cuda.cuMemAlloc_v2(byref(chunk := c_uint64()), c_size_t(CHUNK_BYTES)) == 0:
            chunks.append(chunk)
        for chunk in chunks[:spared_chunks]:
            self.call("cuMemFree_v2", chunk)

    def allocate(self, size: int) -> int:
        """Device memory that holds floats of about 0.75, since a GPU draws less power on zeros."""
        self.call("cuMemAlloc_v2", byref(buffer := c_uint64()), c_size_t(size))
        self.call("cuMemsetD8Async", buffer, 0x3F, c_size_t(size), self.stream)
        return buffer.value

    def load(self, cubin: Path, symbol: bytes) -> c_void_p:
        self.call("cuModuleLoad", byref(module := c_void_p()), bytes(cubin))
        self.call("cuModuleGetFunction", byref(function := c_void_p()), module, symbol)
        return function

    def time_ms(self, launch: Launch, launches: int) -> float:
        """The mean of launches back to back between two events."""
        buffers, events = [c_uint64(buffer) for buffer in launch.buffers], [c_void_p(), c_void_p()]
        parameters = (c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        shape = *launch.grid, 1, *launch.block, 1, launch.shared_bytes
        self.call("cuFuncSetAttribute", launch.function, MAX_DYNAMIC_SHARED_ATTRIBUTE, launch.shared_bytes)
        for event in events:
            self.call("cuEventCreate", byref(event), 0)
        self.call("cuEventRecord", events[0], self.stream)
        for _ in range(launches):
            self.call("cuLaunchKernel", launch.function, *shape, self.stream, parameters, None)
        self.call("cuEventRecord", events[1], self.stream)
        self.call("cuCtxSynchronize")
        self.call("cuEventElapsedTime", byref(elapsed := c_float()), *events)
        return elapsed.value / launches

    def settled_time_ms(self, launch: Launch, is_small: bool) -> float:
        """The median of five batches of about 100 ms, after five more that bring the clock up."""
        launches = 5 if is_small else math.ceil(100 / self.time_ms(launch, 3))
        return statistics.median([self.time_ms(launch, launches) for _ in range(10)][5:])


class Nvrtc:
    """Compiles in this process, one source after another, as a plain tuning loop does."""

    def __init__(self, library: Path, folder: Path) -> None:
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        self.nvrtc, self.folder = ctypes.CDLL(str(library)), folder
        folder.mkdir(exist_ok=True)

    def compile(self, source: str, kernel: str, architecture: str) -> tuple[Path, bytes]:
        """The cubin, and the kernel's symbol in it."""
        nvrtc, program, size = self.nvrtc, c_void_p(), c_size_t()
        call(nvrtc, "nvrtcCreateProgram", byref(program), source.encode(), b"k.cu", 0, None, None)
        call(nvrtc, "nvrtcAddNameExpression", program, kernel.encode())
        call(nvrtc, "nvrtcVersion", byref(major := c_int()), byref(minor := c_int()))
        options = [f"--gpu-architecture={architecture}".encode()]
        if (major.value, minor.value) >= (12, 9):
            options.append(b"--no-cache")
        call(nvrtc, "nvrtcCompileProgram", program, len(options), (c_char_p * len(options))(*options))
        call(nvrtc, "nvrtcGetCUBINSize", program, byref(size))
        call(nvrtc, "nvrtcGetCUBIN", program, cubin := ctypes.create_string_buffer(size.value))
        call(nvrtc, "nvrtcGetLoweredName", program, kernel.encode(), byref(symbol := c_char_p()))
        # The test driver runs the source that lies beside a cubin.
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "unit.cu").write_text(source)
        (folder / "unit.cubin").write_bytes(cubin.raw)
        return folder / "unit.cubin", symbol.value or b""
