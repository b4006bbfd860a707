"""A test double of a GPU, for every Python that has this folder on its path and SIMULATED_GPU set, as to `cuda:90`.

Triton compiles and loads for real. A launch runs nothing: it writes ones to its last float tensor, and takes a made-up
time on a simulated clock. What happens is appended to the file SIMULATED_GPU_LOG, as JSON lines.
"""

import contextlib
import json
import os
import sys
import types

SHARED_MEMORY = {"cuda": 232448, "hip": 65536}
PYTHON_LAUNCH_MS = 0.03
FLUSH_MS = 0.1
COLD_FACTOR = 3


def log(event, **details):
    if path := os.environ.get("SIMULATED_GPU_LOG"):
        with open(path, "a") as file:
            file.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def kernel_ms(num_warps):
    return 0.002 * (1 + abs(num_warps - 8))


class Gpu:
    now_ms, is_cold, capture = 0.0, False, None

    @classmethod
    def run(cls, output, num_warps):
        output.fill_(1)
        cls.now_ms += kernel_ms(num_warps) * (COLD_FACTOR if cls.is_cold else 1)
        cls.is_cold = False

    @classmethod
    def flush(cls):
        cls.now_ms, cls.is_cold = cls.now_ms + FLUSH_MS, True

    @classmethod
    def sleep(cls, cycles):
        cls.now_ms += cycles / 2e6


class Event:
    def __init__(self, enable_timing=False):
        self.at_ms = None

    def record(self):
        self.at_ms = Gpu.now_ms

    def elapsed_time(self, end):
        return end.at_ms - self.at_ms


class Graph:
    def capture_begin(self):
        Gpu.capture = self.launches = []

    def capture_end(self):
        Gpu.capture = None

    def replay(self):
        for launch in self.launches:
            Gpu.run(*launch)


def synchronize(device=None):
    if Gpu.capture is not None:
        raise RuntimeError("operation not permitted when stream is capturing")


def install(backend, arch):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    class Launcher:
        def __init__(self, source, metadata):
            self.num_warps = metadata.num_warps

        def __call__(self, *arguments):
            tensors = [getattr(item, "base", item) for item in arguments]
            output = [item for item in tensors if isinstance(item, torch.Tensor) and item.is_floating_point()][-1].data
            if Gpu.capture is None:
                Gpu.now_ms += PYTHON_LAUNCH_MS
                Gpu.run(output, self.num_warps)
            else:
                Gpu.capture.append((output, self.num_warps))

    def load_binary(name, binary, shared, device):
        log("load", name=name, shared=shared, is_elf=binary[:4] == b"\x7fELF", machine=binary[18])
        return object(), None, 32, 0, 1024

    def note_compilation(*, src, metadata, cache_hit, **_):
        is_measurer = sys.argv[0].endswith("runner.py")
        log("compile", name=src.name, hash=metadata["hash"], cache_hit=cache_hit, is_measurer=is_measurer)

    target = GPUTarget(backend, int(arch) if arch.isdigit() else arch, 64 if backend == "hip" else 32)
    properties = {"max_shared_mem": SHARED_MEMORY[backend], "multiprocessor_count": 132}
    utils = types.SimpleNamespace(
        get_device_properties=lambda device: properties,
        load_binary=load_binary,
        unload_module=lambda module: None,
    )
    driver = types.SimpleNamespace(
        utils=utils,
        launcher_cls=Launcher,
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_active_torch_device=lambda: torch.device("cpu"),
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: triton.testing.do_bench,
        get_empty_cache_for_benchmark=lambda: types.SimpleNamespace(zero_=Gpu.flush),
        clear_cache=lambda cache: cache.zero_(),
    )
    triton.runtime.driver.set_active(driver)
    triton.knobs.compilation.listener = note_compilation
    vars(torch.cuda).update(
        is_available=lambda: True,
        get_device_name=lambda device=None: f"Simulated {arch}",
        get_device_capability=lambda device=None: (9, 0),
        is_current_stream_capturing=lambda: Gpu.capture is not None,
        synchronize=synchronize,
        Event=Event,
        CUDAGraph=Graph,
        Stream=object,
        stream=contextlib.nullcontext,
        _sleep=Gpu.sleep,
    )
    log("start")


# A measurer hides its GPUs from the compile stage in this way.
if "SIMULATED_GPU" in os.environ and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
    install(*os.environ["SIMULATED_GPU"].split(":"))
