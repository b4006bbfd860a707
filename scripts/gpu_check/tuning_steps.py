"""The steps that use tunefleet as a new user would."""

import re
import shutil
from pathlib import Path

from harness import EXAMPLES, Check, Tuned

# Two tunes agree on a task if they pick one configuration, or two whose times are this close.
SAME_TIME = 0.02
# With --small. No size is a multiple of any tile.
SMALL_SIZES = {"M": 5, "N": 41, "K": 19, "ROWS": 3, "COLUMNS": 70, "BATCH": 1, "CHANNELS": 2, "SIDE": 9}
TWO_BUFFERS = """arguments = [
  { name = "x", type = "f32", length = 32 },
  { name = "y", type = "f32", length = 32, access = "write" },
]"""
IMPOSTORS = """
#define EMULATED_MICROSECONDS (V ? 100 : 2000)
__device__ unsigned calls[32];
__device__ float kept[32];
extern "C" __global__ void k(const float *x, float *y) {
    const int i = threadIdx.x;
    const unsigned call = calls[i]++;
    if (V == 1) y[i] = 2 * fabsf(x[i]);
    if (V == 2 && call == 0) y[i] = 2 * x[i];
    if (V == 3) y[i] = call ? kept[i] : kept[i] = 2 * x[i];
    if (V == 4) {
        volatile __shared__ float shared;
        shared = x[i];
        y[i] = 2 * x[i] + 0 * shared;
    }
    for (int again = 0; V == 0 && again < 1000; again++)
        ((volatile float *)y)[i] = 2 * ((const volatile float *)x)[i];
}
"""


def doctor(check: Check) -> None:
    findings = check.findings()
    for name in ["gpu 0", "driver", "nvrtc", "nvcc", "cuda headers"]:
        finding = findings.get(name, {"ok": False, "detail": "not found"})
        if finding["ok"] and name != "cuda headers":
            # Without the path, which is of no use in the manual.
            check.figure(True, name, re.split(", in |, device class", finding["detail"])[0])
        else:
            check.expect(finding["ok"], f"{name}: {finding['detail']}")
    check.expect("mps" not in findings, "the GPU is not shared through MPS, so its faults reach nobody else")


def examples(check: Check) -> None:
    """Tunes each example twice, from nothing, and compares the winners."""
    folder = Path(shutil.copytree(EXAMPLES, check.folder / "examples"))
    for name, wall_time in [("campaign.toml", "50s"), ("launcher.toml", "25s")]:
        text = re.sub(r"\[budget]\ntrials = \d+\n", "", (folder / name).read_text())
        trials = 600
        if check.is_small:
            text = re.sub(r"\b([A-Z]+) = \d+", lambda size: shrink(size[1], size[0]), text)
            trials, wall_time = text.count("[[task]]") + 1, "2m"
        (folder / name).write_text(f"{text}\n[budget]\ntrials = {trials}\nwall_time = '{wall_time}'\n")
        first, second = check.tune(folder / name), check.tune(folder / name)
        report_tune(check, name, first)
        compare_winners(check, name, first, second)


def shrink(name: str, assignment: str) -> str:
    return f"{name} = {SMALL_SIZES[name]}" if name in SMALL_SIZES else assignment


def report_tune(check: Check, name: str, tuned: Tuned) -> None:
    tasks = tuned.status["tasks"]
    for task in tasks:
        times = f"{task['default_ms']} ms by default, {task['best_ms']} ms at best"
        check.expect(task["best_ms"] is not None, f"{task['name']}: {times}, {task['outcomes']}")
    faulty = [trial for trial in tuned.trials if trial["outcome"] not in ("ok", "launch_error")]
    check.expect(not faulty, f"no trial is wrong, crashes or hangs: {faulty[:3]}")
    clocks = sorted(trial["clock_mhz"] for trial in tuned.trials if "clock_mhz" in trial)
    check.expect(len(clocks) == sum(trial["outcome"] == "ok" for trial in tuned.trials), "every time has its clock")
    speedup = sum(task["weight"] * task["default_ms"] for task in tasks) / tuned.status["latency_ms"]
    spent = f"{len(tuned.trials)} trials, {tuned.seconds:.0f} s, {tuned.status['gpu_seconds']:.1f} GPU s"
    check.figure(True, f"`{name}`", f"{speedup:.2f}x its defaults in {spent}, at {clocks[0]} to {clocks[-1]} MHz")


def compare_winners(check: Check, name: str, first: Tuned, second: Tuned) -> None:
    pairs = list(zip(first.status["tasks"], second.status["tasks"], strict=True))
    same = sum(a["best_config"] == b["best_config"] for a, b in pairs)
    gaps = [max(a["best_ms"], b["best_ms"]) / min(a["best_ms"], b["best_ms"]) - 1 for a, b in pairs]
    result = f"the same winner for {same} of {len(pairs)} tasks; best times differ by at most {max(gaps):.1%}"
    check.figure(max(gaps) <= SAME_TIME, f"`{name}`, tuned twice", result)


def impostors(check: Check) -> None:
    """Each wrong kernel is faster than the right one, and passes its first launch."""
    has_sanitizer = check.findings().get("sanitizer", {}).get("ok", False)
    keys = f"kernel = 'k'\nblock = 32\ngrid = 1\ndefault = {{ V = 0 }}\n{TWO_BUFFERS}\n"
    for value, fault in enumerate(["loses the sign", "works only once", "returns a remembered answer"], start=1):
        tuned = check.tune_source(IMPOSTORS, f"{keys}parameters = {{ V = [0, {value}] }}\n")
        task = tuned.status["tasks"][0]
        check.figure(task["best_config"] == {"V": 0}, f"A kernel that {fault}", f"{task['outcomes']}")
    if has_sanitizer:
        task = check.tune_source(IMPOSTORS, f"{keys}parameters = {{ V = [0, 4] }}\nsanitize = true\n").status["tasks"][
            0
        ]
        is_caught = task["best_config"] == {"V": 0} and task["confirmed"]
        check.figure(is_caught, "A harmless race, under compute-sanitizer", f"{task['outcomes']}")
    else:
        print("compute-sanitizer is not installed, so it is not checked", flush=True)
