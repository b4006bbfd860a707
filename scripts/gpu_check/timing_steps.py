"""The steps that set tunefleet beside plain use of NVRTC and the driver."""

import math
import statistics
import time
from pathlib import Path

from driver import Gpu, Launch, Nvrtc
from harness import EXAMPLES, ONE_OUTPUT, Check

# Our time should be within this fraction of the plain one.
GOAL = 0.02
# The plain loop's launches of each configuration, as in Kernel Tuner.
PLAIN_LAUNCHES = 7
PLAIN_LOOP_SECONDS = 45
# Each step waits for the one before, so its time depends on little but the clock.
CHAIN = """
extern "C" __global__ void k(float *y) {
    float value = threadIdx.x;
    for (int step = 0; step < STEPS; step++) value = value * 0.999f + 1;
    y[threadIdx.x] = value;
}
"""
TWO_CHAINS = "void run(float *y, cudaStream_t stream) { k<<<1, 32, 0, stream>>>(y); k<<<1, 32, 0, stream>>>(y); }\n"
GEMM_DEFAULT = {"THREADS_X": 16, "THREADS_Y": 16, "TILE_M": 1, "TILE_N": 1, "DEPTH": 16}


def nvrtc(check: Check) -> Nvrtc:
    return Nvrtc(Path(check.findings()["nvrtc"]["detail"].split(", in ", 1)[1]), check.folder / "plain")


def compare(check: Check, what: str, ours_ms: list[float], plain_ms: float) -> None:
    gap, scatter = statistics.median(ours_ms) / plain_ms - 1, max(ours_ms) / min(ours_ms) - 1
    result = f"{1e3 * statistics.median(ours_ms):.2f} µs against {1e3 * plain_ms:.2f} µs ({gap:+.1%})"
    check.figure(abs(gap) <= GOAL, f"{what}, beside plain events", f"{result}; our runs differ by {scatter:.1%}")


def timing(check: Check) -> None:
    """The plain time is that of launches back to back between two events, on a warm GPU."""
    gpu, compiler, runs = Gpu(), nvrtc(check), 1 if check.is_small else 3
    kernel = f"kernel = 'k'\nblock = 32\ngrid = 1\n{ONE_OUTPUT}"
    for what, steps, keys, launches_in_a_call in [
        ("A long kernel", 1_000_000, kernel, 1),
        ("A short kernel", 50_000, kernel, 1),
        ("A tiny kernel", 5000, kernel, 1),
        ("A launcher of two kernels", 500_000, f"launcher = 'run'\n{ONE_OUTPUT}", 2),
    ]:
        source = f"#define STEPS {10 if check.is_small else steps}{CHAIN}"
        whole = source + TWO_CHAINS * (launches_in_a_call - 1)
        ours = [check.tune_source(whole, keys).status["tasks"][0]["best_ms"] for _ in range(runs)]
        with gpu:
            function = gpu.load(*compiler.compile(source, "k", gpu.architecture()))
            launch = Launch(function, (1, 1), (32, 1), 0, [gpu.allocate(128)])
            compare(check, what, ours, launches_in_a_call * gpu.settled_time_ms(launch, check.is_small))

    gemm = Gemm(check)
    ours = [check.tune_source(gemm.source, gemm.keys(is_tuned=False)).status["latency_ms"] for _ in range(runs)]
    with gpu:
        launch = gemm.launch(gpu, compiler, GEMM_DEFAULT, gemm.buffers(gpu))
        compare(check, "The example's GEMM", ours, gpu.settled_time_ms(launch, check.is_small))


def throughput(check: Check) -> None:
    """Both sides take the same random configurations of the example's GEMM, as far as the plain loop gets in time."""
    gemm, gpu, compiler = Gemm(check), Gpu(), nvrtc(check)
    settings = f"[budget]\ntrials = {3 if check.is_small else 256}\nwall_time = '45s'\n[policy]\nsearch = 'random'\n"
    ours = check.tune_source(gemm.source, gemm.keys(is_tuned=True), settings)
    count, gpu_ms = 0, 0.0
    with gpu:
        buffers, started = gemm.buffers(gpu), time.monotonic()
        deadline = started + min(PLAIN_LOOP_SECONDS, check.seconds_left())
        for trial in ours.trials:
            if time.monotonic() > deadline:
                break
            launch = gemm.launch(gpu, compiler, trial["config"], buffers)
            if trial["outcome"] == "ok":
                gpu_ms += PLAIN_LAUNCHES * gpu.time_ms(launch, PLAIN_LAUNCHES)
            count += 1
        plain_rate = 3600 * count / (time.monotonic() - started)
    our_rate, our_gpu_ms = 3600 * len(ours.trials) / ours.seconds, 1e3 * ours.status["gpu_seconds"] / len(ours.trials)
    result = f"{our_rate:,.0f} against {plain_rate:,.0f} ({our_rate / plain_rate:.1f}x), on {check.cores} cores"
    check.figure(our_rate > plain_rate or check.is_small, "Trials an hour, beside compiling and then timing", result)
    result = f"{our_gpu_ms:.1f} ms with start-up, checks and finals, against {gpu_ms / count:.1f} ms for seven launches"
    check.figure(True, "GPU time for a trial", result)


class Gemm:
    """The example's matrix product, for tunefleet and for the plain loop."""

    def __init__(self, check: Check) -> None:
        self.source = (EXAMPLES / "gemm.cu").read_text()
        self.sizes = {"M": 5, "N": 41, "K": 19} if check.is_small else {"M": 4096, "N": 768, "K": 768}

    def keys(self, is_tuned: bool) -> str:
        """The example's first task, without its name, weight and reference."""
        task = (EXAMPLES / "campaign.toml").read_text().split("[[task]]")[1]
        dropped = ("name", "weight", "backend", "source", "sizes", "reference", *(() if is_tuned else ("parameters",)))
        lines = [line for line in task.splitlines() if not line.startswith(dropped)]
        tables = {"sizes": self.sizes} if is_tuned else {"sizes": self.sizes, "parameters": GEMM_DEFAULT}
        for key, table in tables.items():
            lines.append(f"{key} = {{ {', '.join(f'{name} = {value}' for name, value in table.items())} }}")
        return "\n".join(lines)

    def buffers(self, gpu: Gpu) -> list[int]:
        m, n, k = self.sizes.values()
        return [gpu.allocate(4 * elements) for elements in (m * k, k * n, m * n)]

    def launch(self, gpu: Gpu, compiler: Nvrtc, config: dict[str, int], buffers: list[int]) -> Launch:
        macros = "".join(f"#define {name} {value}\n" for name, value in (self.sizes | config).items())
        rows, columns = config["THREADS_Y"] * config["TILE_M"], config["THREADS_X"] * config["TILE_N"]
        grid = math.ceil(self.sizes["N"] / columns), math.ceil(self.sizes["M"] / rows)
        shared_bytes = 4 * config["DEPTH"] * (rows + 1 + columns)
        function = gpu.load(*compiler.compile(macros + self.source, "gemm", gpu.architecture()))
        return Launch(function, grid, (config["THREADS_X"], config["THREADS_Y"]), shared_bytes, buffers)
