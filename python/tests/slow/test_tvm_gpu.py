"""Building for a GPU, on a machine that has none."""

import runpy
import sys
from pathlib import Path

import pytest
import tunefleet
import tunefleet.tvm
import tvm
from small_model import model, quick_search
from tunefleet.tvm import cuda, runner, targets, workloads
from tunefleet.tvm.builders import Builders
from tvm import relax
from tvm.s_tir import meta_schedule as ms

ROOT = Path(tunefleet.__file__).parents[2]
CUDA, NVPTX = {"kind": "cuda", "arch": "sm_90"}, {"kind": "nvptx", "mcpu": "sm_90"}


def architectures(library):
    """Those of the cubins in a library, which must hold no source or PTX."""
    assert b"__global__" not in library and b".address_size" not in library
    headers = [b"\x7fELF" + rest[:60] for rest in library.split(b"\x7fELF")[1:]]
    # The machine is CUDA, and the architecture is the second byte of the flags.
    return {header[49] for header in headers if header[18] == 190}


def matmul(dtype="float32"):
    builder = relax.BlockBuilder()
    inputs = [relax.Var(name, relax.TensorType((64, 64), dtype)) for name in "ab"]
    with builder.function("main", inputs):
        builder.emit_func_output(builder.emit(relax.op.matmul(*inputs)))
    return builder.get()


@pytest.mark.parametrize("target", [CUDA, NVPTX])
def test_candidates_ship_as_cubins_and_a_measurer_says_what_it_lacks(target, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with tunefleet.connect(state=tmp_path / "state") as client:
        settings = {"work_dir": tmp_path, "strategy": quick_search(), "builders": 1, "name": "gpu"}
        result = tunefleet.tvm.tune(matmul(), target, trials=1, server=client, **settings)
        (trial,) = client.history("gpu", "matmul")
        library = client.file(trial["files"]["candidate.so"])
    assert architectures(library) == {90}
    # A cubin has this section for a kernel that can be launched, if it uses shared memory.
    assert b".nv.shared.main_kernel" in library
    assert "no cuda device" in result.missing["matmul"] and len(result.database) == 0
    assert "libcuda.so.1) is missing" in result.missing["matmul"] or "finds no GPU" in result.missing["matmul"]


@pytest.mark.parametrize("target", [CUDA, NVPTX])
def test_the_final_library_holds_cubins_and_tvm_is_left_as_it_was(target, tmp_path):
    target, hook = targets.complete(target, is_measured_here=False), tvm.get_global_func("codegen.codegen_blob")
    with cuda.compiling(target):
        executable = ms.relax_integration.compile_relax(ms.database.MemoryDatabase(), model(), target, None)
        executable.export_library(tmp_path / "model.so")
    assert architectures((tmp_path / "model.so").read_bytes()) == {90}
    assert tvm.get_global_func("codegen.codegen_blob").same_as(hook)


def test_tensor_core_schedules_build(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_KERNEL_DUMP", str(tmp_path))
    target = targets.complete(CUDA, is_measured_here=False)
    tasks, _ = workloads.extract({"model": matmul("float16")}, target)
    assert example()["build_candidates"](tasks, target, 2) == {"matmul": 2}
    assert any("wmma::mma_sync" in source.read_text() for source in tmp_path.glob("*/tvm_kernels.cu"))


def staged_copy(threads, floats, scope="shared", axis="threadIdx.x"):
    source = tvm.te.placeholder((floats,), "float32")
    staged = tvm.te.compute((floats,), lambda i: source[i], name="staged")
    out = tvm.te.compute((floats,), lambda i: staged[floats - 1 - i], name="out")
    schedule = tvm.s_tir.Schedule(tvm.te.create_prim_func([source, out]))
    first, second = schedule.get_sblock("staged"), schedule.get_sblock("out")
    block, _, thread = schedule.split(schedule.get_loops(second)[0], [1, None, threads])
    schedule.compute_at(first, block)
    schedule.set_scope(first, 0, scope)
    schedule.bind(block, "blockIdx.x")
    for loop in (thread, schedule.split(schedule.get_loops(first)[-1], [None, threads])[1]):
        schedule.bind(loop, axis)
    return schedule.mod


def test_a_candidate_over_the_targets_limits_fails_on_the_client():
    modules = [
        staged_copy(1024, 12288, "shared.dyn"),
        staged_copy(2048, 2048),
        staged_copy(128, 128, axis="threadIdx.z"),
        staged_copy(32, 16384),
        staged_copy(32, 16384, "shared.dyn"),
    ]
    builders = Builders(1, 300)
    built = builders.build(modules, targets.complete(CUDA, is_measured_here=False), runner.CANDIDATE)
    builders.close()
    assert [files.get(runner.ERROR, b"").decode().rpartition("needs ")[2] for files in built] == [
        "",
        "2048 threads in a block, and the target allows 1024",
        "128 along threadIdx.z, and the target allows 64",
        *["65536 bytes of shared memory, and the target allows 49152"] * 2,
    ]


@pytest.mark.parametrize(
    ("target", "absent", "words"),
    [
        (CUDA, "cuda.pathfinder", r"pip install 'tunefleet\[tvm-cuda\]'"),
        (NVPTX, "cuda.bindings.nvjitlink", r"pip install 'tunefleet\[tvm-nvptx\]'"),
        ({"kind": "cuda", "arch": "sm_50"}, None, '"arch": "sm_90"'),
        ({"kind": "nvptx", "mcpu": "sm_50"}, None, '"mcpu": "sm_90"'),
    ],
)
def test_a_target_that_cannot_be_built_is_refused_before_any_trial(target, absent, words, tmp_path, monkeypatch):
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(tunefleet.TunefleetError, match=words):
        tunefleet.tvm.tune(matmul(), target, trials=1, work_dir=tmp_path / "work")
    assert not (tmp_path / "work").exists()


def example():
    return runpy.run_path(str(ROOT / "examples/tvm/mask_rcnn.py"))


def test_mask_rcnn_gives_weighted_tasks_whose_candidates_build():
    mask_rcnn, target = example(), targets.complete(CUDA, is_measured_here=False)
    shapes = {"proposals": 1000, "detections": 100}
    tasks, untunable = workloads.extract({"model": mask_rcnn["mask_rcnn"]()}, target, shapes)
    assert untunable == {}

    def calls(operator):
        return sum(task.weights["model"] for task in tasks if operator in task.name)

    # ResNet-50's, the pyramid's, the RPN's on five levels, and the mask head's.
    assert (calls("conv2d"), calls("matmul")) == (53 + 8 + 3 * 5 + 6, 4)
    heaviest = max(tasks, key=lambda task: task.flop * task.weights["model"])
    assert (heaviest.weights["model"], heaviest.arguments[0][1]) == (4, [100, 256, 14, 14])
    # One task for each kind of operator.
    chosen = [next(task for task in tasks if kind in task.name) for kind in ("transpose", "matmul", "resize", "pool")]
    assert list(mask_rcnn["build_candidates"]([heaviest, *chosen], target, 1).values()) == [1] * 5
