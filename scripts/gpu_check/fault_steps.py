"""The steps that make kernels fail, and fault the GPU."""

from driver import Gpu
from harness import ONE_OUTPUT, Check, Tuned

FAULTY = """
#define L0
LEVELS
#if V == 2
L59
#endif
__global__ void k(float *y) {
#if V == 1
    undeclared;
#endif
    // Far past the timeout, but not for ever, in case the driver cannot kill it: 10 s at 2 GHz.
    for (long long start = clock64(); V == 3 && clock64() - start < 20000000000ll;) {}
    if (V == 4) y[1ll << 40] = 1;
    if (V == 5) __trap();
    if (V == 6) y[32] = 1;
    y[threadIdx.x] = V == 7 ? 2 : 1;
}
""".replace("LEVELS", "\n".join(f"#define L{level} L{level - 1} L{level - 1}" for level in range(1, 60)))
FAULTS = [
    ("the default", "ok", ""),
    ("a compile error", "compile_error", "undeclared"),
    ("a compile hang", "timeout", "the compiler"),
    ("a kernel hang", "timeout", "the kernel"),
    ("an illegal access", "crash", "CUDA_ERROR_"),
    ("a trap", "crash", "CUDA_ERROR_"),
    ("a write past the end", "wrong_result", "out of bounds"),
    ("a wrong result", "wrong_result", "should be 1"),
    ("too large a block", "launch_error", "threads"),
    ("100,000 bytes of shared memory, where the GPU has them", "", ""),
    ("a good kernel after all those", "ok", ""),
]
FAULTY_LAUNCHER = """
#include <stdexcept>
__global__ void put(float *y, long long offset) { y[threadIdx.x + offset] = 1; }
void run(float *y, cudaStream_t stream) {
    if (V == 1) throw std::runtime_error("no such tile");
    if (V == 2) __builtin_abort();
    put<<<1, V == 3 ? 2048 : 32, 0, stream>>>(y, V == 4 ? 1ll << 40 : 0);
    if (V == 5) cudaDeviceSynchronize();
}
"""
LAUNCHER_FAULTS = [
    ("a launcher", "ok", ""),
    ("a launcher that throws", "launch_error", "no such tile"),
    ("a launcher that aborts", "crash", "SIGABRT"),
    ("a launcher with too large a block", "launch_error", "cudaErrorInvalid"),
    ("a launcher whose kernel faults", "crash", "CUDA_ERROR_"),
    ("a launcher that synchronises, after all those", "ok", ""),
]


def memory(check: Check) -> None:
    gpu = Gpu()
    if check.is_small or gpu.is_exclusive():
        print("skipped: another process cannot fill this GPU's memory", flush=True)
        return
    with gpu:
        # What is left holds a context, but not three copies of 512 MiB.
        gpu.occupy(spared_chunks=5)
        keys = "kernel = 'k'\nblock = 1\ngrid = 1\narguments = [{ type = 'u8', length = '2**29', access = 'write' }]"
        trial = check.tune_source("__global__ void k(char *y) { *y = 1; }", keys).trials[0]
    check.expect(trial["outcome"] == "launch_error" and "OUT_OF_MEMORY" in trial["error"], f"out of memory: {trial}")


def failures(check: Check) -> None:
    def space(count: int) -> str:
        return f"parameters = {{ V = 'range({count})' }}\ndefault = {{ V = 0 }}\n{ONE_OUTPUT}\n"

    launcher = check.tune_source(FAULTY_LAUNCHER, f"{space(len(LAUNCHER_FAULTS))}launcher = 'run'")
    keys = (
        "kernel = 'k'\ngrid = 1\nblock = '2048 if V == 8 else 32'\nshared_memory = '100000 if V == 9 else 0'\n"
        "timeout = '3s'\ncompile_timeout = '8s'"
    )
    verdicts = expect_outcomes(check, launcher, LAUNCHER_FAULTS)
    verdicts += expect_outcomes(check, check.tune_source(FAULTY, space(len(FAULTS)) + keys), FAULTS)
    check.figure(all(verdicts), "Faults", f"{sum(verdicts)} of {len(verdicts)} cases had the right outcome")


def expect_outcomes(check: Check, tuned: Tuned, cases: list[tuple[str, str, str]]) -> list[bool]:
    """Each case is what it is, its outcome and words of its error. The value of V is its position."""
    trials, verdicts = {trial["config"]["V"]: trial for trial in tuned.trials}, []
    for value, (what, outcome, words) in enumerate(cases):
        got, error = trials.get(value, {}).get("outcome"), trials.get(value, {}).get("error", "")
        verdicts.append((got == outcome and words in error) if outcome else (got == "ok" or "the GPU allows" in error))
        check.expect(verdicts[-1], f"{what}: {got} {error[:100]!r}")
    return verdicts
