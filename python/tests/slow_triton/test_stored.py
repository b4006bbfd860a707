"""What an earlier release saved must keep working."""

import tunefleet.triton

from .support import ROOT, load

FIXTURE = ROOT / "tests" / "fixtures" / "triton-v1"


def test_a_saved_recording_keeps_its_task_ids(tmp_path):
    status = tunefleet.triton.tune(FIXTURE / "calls.zip", work_dir=tmp_path, trials=4).status
    assert [(task["id"], task["outcomes"]) for task in status["tasks"]] == [
        ("ade10d07371c", {"ok": 2}),
        ("7f39bccf8dca", {"ok": 2}),
    ]


def test_a_dispatch_file_still_knows_its_kernel_and_its_shapes(benchmarks, caplog):
    program = load(FIXTURE / "program.py")
    with tunefleet.triton.apply(FIXTURE / "dispatch.json"):
        assert program.scale(300)[-1] == 897 and program.scale_kernel.best_config.kwargs == {"BLOCK": 512}
    assert not benchmarks and not caplog.records


def test_the_same_program_gives_the_same_launches():
    with tunefleet.triton.record() as calls:
        load(FIXTURE / "program.py").scale(300)
    assert calls.launches[0].key == tunefleet.triton.Recording.load(FIXTURE / "calls.zip").launches[0].key
