"""What Triton's route costs on the CPU: the compile stage on one core and on two, and `apply` in each launch.

Triton compiles for sm_90 for real. The GPU is the slow suite's test double, so run it with the slow suite's Python:

    TUNEFLEET_BIN=target/release/tunefleet .tools/triton/bin/python bench/triton_costs.py
"""

import os
import statistics
import sys
import tempfile
import time
import timeit
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPEATS = 5
LAUNCHES = 2000

if "SIMULATED_GPU" not in os.environ:
    paths = [ROOT / "python", ROOT / "examples/triton", ROOT / "python/tests/slow_triton/simulated_gpu"]
    os.environ |= {"SIMULATED_GPU": "cuda:90", "PYTHONPATH": os.pathsep.join(map(str, paths))}
    os.execv(sys.executable, [sys.executable, *sys.argv])

import layers  # noqa: E402
import torch  # noqa: E402
import tunefleet.triton  # noqa: E402

A = torch.ones(64, 64, dtype=torch.float16)


def compile_eight(jobs: int, folder: Path) -> tuple[float, float, float]:
    """The seconds of the whole `tune`, of its compilers and of its device, once the processes have started."""
    with tunefleet.triton.record() as opener:
        layers.rms_norm(A, A[0])
    with tunefleet.triton.record() as calls:
        layers.matmul(A, A)
    with tunefleet.connect(state=folder / "state", compile_jobs=jobs) as client:
        tunefleet.triton.tune(opener, work_dir=folder / "opener", server=client, progress=False)
        started = time.monotonic()
        status = tunefleet.triton.tune(calls, work_dir=folder, server=client, space="own", progress=False).status
        seconds, trials = time.monotonic() - started, client.history(status["campaign"], "matmul_kernel")
    assert [trial["outcome"] for trial in trials] == ["ok"] * 8
    return seconds, sum(trial["compile_seconds"] for trial in trials), status["gpu_seconds"]


def launch_microseconds() -> float:
    layers.matmul(A, A)
    return 1e6 * min(timeit.repeat(lambda: layers.matmul(A, A), number=LAUNCHES, repeat=5)) / LAUNCHES


with tempfile.TemporaryDirectory() as scratch:
    for jobs in (1, 2):
        runs = [compile_eight(jobs, Path(scratch, f"{jobs}-{repeat}")) for repeat in range(REPEATS)]
        wall, compiling, device = map(statistics.median, zip(*runs, strict=True))
        print(f"{jobs} compile jobs: {wall:.1f} s in all, {compiling:.1f} s in compilers, {device:.2f} s on the device")
    stock, applied = [], []
    for _ in range(REPEATS):
        stock.append(launch_microseconds())
        with tunefleet.triton.apply(Path(scratch, "2-0", "dispatch.json")):
            applied.append(launch_microseconds())
    print(f"a launch: {min(stock):.1f} us once Triton's autotuner has chosen, and {min(applied):.1f} us under apply")
