"""Real binaries from Triton's compiler, loaded and timed on a test double of the GPU."""

import json

import pytest

from .support import ROOT, gpu_events, python, trials, write

SCRIPT = """
    import json, sys, layers, tunefleet.triton
    del layers.MATMUL_CONFIGS[:6]
    half = {"dtype": torch.float16}
    with tunefleet.triton.record() as calls:
        # Each specialises the binary in another way: multiples of 16, a size of 1, a pointer that is not aligned.
        layers.matmul(torch.rand(64, 512, **half), torch.rand(512, 64, **half))
        layers.matmul(torch.rand(1, 512, **half), torch.rand(512 * 33 + 1, **half)[1:].view(512, 33))
    too_large = {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 256, "num_stages": 5}
    # With a timeout above the default, its slow compilation is not cut off.
    result = tunefleet.triton.tune(calls, work_dir="tuning", space={"matmul_kernel": [too_large]}, compile_timeout="9m")
    print(json.dumps(result.status))
    """
ELF_MACHINES = {"cuda:90": 190, "hip:gfx942": 224}
SHARED_MEMORY = {"cuda:90": 232448, "hip:gfx942": 65536}


@pytest.mark.parametrize("gpu", ELF_MACHINES)
def test_the_measuring_process_finds_every_binary_built_and_loads_none_that_is_too_large(tmp_path, gpu):
    status = json.loads(python(tmp_path, write(tmp_path / "script.py", SCRIPT), gpu=gpu).stdout)

    asked = [event for event in gpu_events(tmp_path, "compile") if event["is_measurer"]]
    assert len({event["hash"] for event in asked}) >= 4 and all(event["cache_hit"] for event in asked)
    assert len({event["pid"] for event in asked}) == 1, "one process serves all shapes"
    loads = gpu_events(tmp_path, "load")
    assert all(load["is_elf"] and load["machine"] == ELF_MACHINES[gpu] for load in loads)
    assert 0 < max(load["shared"] for load in loads) <= SHARED_MEMORY[gpu]

    histories = trials(tmp_path / "tuning", status)
    aligned = next(history for name, history in histories.items() if "M=64" in name)
    assert [trial["outcome"] for trial in aligned] == ["ok", "ok", "compile_error"]
    assert "bytes of shared memory" in aligned[-1]["error"] and aligned[-1]["gpu_seconds"] == 0
    assert sum(trial["compile_seconds"] for trial in aligned) > 0


TIMED = """
    import json, tunefleet.triton
    @triton.jit
    def fill_kernel(y, BLOCK: tl.constexpr):
        tl.store(y + tl.arange(0, BLOCK), 1.0)
    with tunefleet.triton.record() as calls:
        fill_kernel[(1,)](torch.zeros(64), BLOCK=64)
    best = {}
    for l2 in ("warm", "cold"):
        result = tunefleet.triton.tune(calls, work_dir=l2, l2=l2)
        best[l2] = [result.status["tasks"][0][key] for key in ("best_config", "best_ms", "default_ms")]
    tunefleet.triton.apply(result.dispatch)
    binaries = [fill_kernel[(1,)](torch.zeros(size), BLOCK=block) for size, block in [(64, 64), (99, 64), (64, 32)]]
    best["warps"] = [binary.metadata.num_warps for binary in binaries]
    print(json.dumps(best))
    """


def test_times_hold_neither_pythons_launch_nor_the_flush_and_a_plain_kernel_gets_its_warps(tmp_path):
    best = json.loads(python(tmp_path, write(tmp_path / "script.py", TIMED), gpu="cuda:90").stdout)
    assert best["warm"] == [{"num_warps": 8}, pytest.approx(0.002), pytest.approx(0.010)]
    assert best["cold"] == [{"num_warps": 8}, pytest.approx(0.006), pytest.approx(0.030)]
    assert best["warps"] == [8, 8, 4], "the caller's warps stay for constants that were never tuned"


TIMERS = """
    import sitecustomize as double
    from tunefleet.triton.timing import GpuTimer
    @triton.jit
    def fill_kernel(y):
        tl.store(y, 1.0)
    y, order = torch.zeros(1), []
    def launch():
        fill_kernel[(1,)](y, num_warps=8)
    def restore():
        order.append(y.item())
        y.zero_()
        double.Gpu.now_ms += 1
    def synchronising():
        torch.cuda.synchronize()
        launch()
    launch()
    assert abs(GpuTimer(launch, restore, is_cold=False).sample_ms() - 0.002) < 1e-9
    assert len(order) > 2 and set(order) == {1}, "each launch is followed by a restore"
    timer = GpuTimer(synchronising, None, is_cold=False)
    assert "cannot be captured" in timer.warning and timer.sample_ms() > 0.002
    print("done")
    """


def test_restoring_is_not_timed_and_a_launch_that_cannot_be_captured_gives_a_warning(tmp_path):
    assert python(tmp_path, write(tmp_path / "script.py", TIMERS), gpu="cuda:90").stdout == "done\n"


TIMING_FUNCTION = """
    import pathlib, sys, tunefleet.resident
    sys.path.insert(0, sys.argv[1])
    import triton_add
    gpu = triton.runtime.driver.active
    cache, target = pathlib.Path("triton-cache"), triton_add.drivers.describe_target()
    tunefleet.resident.enter_stage(cache, target)
    triton_add.build(1024, 4, 1 << 24)
    triton.runtime.driver.set_active(gpu)
    x = torch.rand(16)
    triton_add.add_kernel[(1,)](x, x, x, 1 << 24, BLOCK=1024, num_warps=4)
    """


def test_the_timing_function_example_builds_the_binary_that_it_launches(tmp_path):
    script = write(tmp_path / "script.py", TIMING_FUNCTION)
    python(tmp_path, script, ROOT / "examples" / "python", gpu="cuda:90")
    assert [event["cache_hit"] for event in gpu_events(tmp_path, "compile")] == [False, True]
