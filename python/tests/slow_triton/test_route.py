"""`record`, `tune` and `apply` together, with the real program."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import tunefleet
import tunefleet.triton
from conftest import Service, connected, free_address, wait_for
from tunefleet import binary

from . import kernels
from .support import EXAMPLES, ROOT, load, python, recorded, trials, write

layers = load(EXAMPLES / "layers.py")

SCRIPT = """
    import sys, time
    def pause(args):
        time.sleep(0.05)
    configs = [triton.Config({"BLOCK": 16}, pre_hook=pause), triton.Config({"BLOCK": 256})]
    @triton.autotune(configs, key=["count"], restore_value=["x"])
    @triton.jit
    def increment_kernel(x, count, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + places, tl.load(x + places, mask=places < count) + 1, mask=places < count)
    open("runs", "a").write("run ")
    for count in map(int, sys.argv[1:]):
        x = torch.rand(count)
        wanted = x + 1
        increment_kernel[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](x, count)
        assert torch.equal(x, wanted)
    print(increment_kernel.best_config.kwargs["BLOCK"], hasattr(increment_kernel, "bench_time"))
    """


def run_all(model, double, length):
    tokens, x = model.tokens(length), torch.randn(50 * length)
    got, wanted = model(tokens).float(), model.in_pytorch(tokens)
    assert (got - wanted).norm() < 0.01 * wanted.norm()
    assert torch.equal(double(x), 2 * x)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A matmul, a norm, attention, an in-place kernel, and a kernel whose fastest own configuration is wrong."""
    folder, model = tmp_path_factory.mktemp("tuning"), layers.Model()
    double = kernels.doubler(kernels.NONE, kernels.NONE, kernels.SKIPS)
    calls = recorded(lambda: [run_all(model, double, length) for length in model.lengths])
    return folder, model, double, tunefleet.triton.tune(calls, trials=125, work_dir=folder)


def test_launches_become_weighted_families_on_a_device_class_of_their_own(tuned):
    _, model, _, result = tuned
    families = {family["name"]: (family["shapes"], family["weight"]) for family in result.status["families"]}
    passes = model.depth * len(model.lengths)
    assert families == {
        "matmul_kernel": (8, 4 * passes),
        "norm_kernel": (2, 2 * passes),
        "attention_kernel": (2, passes),
        "add_into_kernel": (2, 2 * passes),
        "double_kernel": (2, 2),
    }
    assert {task["device"] for task in result.status["tasks"]} == {"triton-interpreter"}
    assert result.status["trials"] <= 125 and result.status["complete"] and not result.missing


def test_own_configurations_go_first_and_a_wrong_one_never_wins(tuned):
    folder, _, _, result = tuned
    histories = trials(folder, result.status)
    own = {"matmul_kernel": layers.MATMUL_CONFIGS, "attention_kernel": layers.ATTENTION_CONFIGS}
    for task in result.status["tasks"]:
        history, listed = histories[task["name"]], [config.all_kwargs() for config in own.get(task["family"], [])]
        assert all(trial["config"] in listed for trial in history[: len(listed)])
        assert task["listed_untried"] == 0 and task["confirmed"] and task["best_ms"] <= task["listed_best_ms"]
        for trial in history:
            assert trial["outcome"] == ("wrong_result" if trial["config"].get("FAULT") else "ok"), trial
    assert sum(map(len, histories.values())) > sum(task["listed"] for task in result.status["tasks"])
    assert any(task["outcomes"].get("wrong_result") for task in result.status["tasks"])


def test_after_apply_no_shape_is_benchmarked(tuned, benchmarks, monkeypatch, caplog):
    _, model, double, result = tuned
    monkeypatch.setenv("TUNEFLEET_BIN", "/nowhere")
    with tunefleet.triton.apply(result.dispatch):
        for length in [1, 77, *model.lengths]:
            run_all(model, double, length)
        winner = next(task for task in result.status["tasks"] if task["name"] == f"attention_kernel[LENGTH={length}]")
        assert layers.attention_kernel.best_config.all_kwargs() == winner["best_config"]
        layers.matmul(torch.rand(3, 40), torch.rand(40, 7))
    assert not benchmarks and not caplog.records


def test_the_file_is_an_ordinary_dispatch_file_too(tuned):
    *_, result = tuned
    sizes = {"count": 9, "tensor_elements": 18}
    picked = tunefleet.Dispatch.load(result.dispatch).pick("double_kernel", **sizes)
    command = [binary.find(), "pick", result.dispatch, "--family", "double_kernel", "count=9", "tensor_elements=18"]
    assert json.loads(subprocess.check_output(command))["config"] == picked and picked["FAULT"] == kernels.NONE


def test_a_file_for_another_gpu_gives_one_warning_and_tritons_own_behaviour(tuned, tmp_path, benchmarks, caplog):
    *_, result = tuned
    (tmp_path / "other.json").write_text(result.dispatch.read_text().replace("triton-interpreter", "nvidia-h100"))
    with tunefleet.triton.apply(tmp_path / "other.json"):
        kernels.doubler(0, 0, 1)(torch.rand(10))
        layers.add_into(torch.rand(11), torch.rand(11))
    assert len(benchmarks) == 5 and len(caplog.records) == 1 and "tuned on nvidia-h100" in caplog.text


def test_a_script_is_recorded_tuned_resumed_and_run_by_commands(tmp_path):
    def command(*arguments, **keywords):
        return python(tmp_path, "-m", "tunefleet.triton", *arguments, **keywords)

    script = write(tmp_path / "script.py", SCRIPT)
    assert "increment_kernel: 1 distinct of 2" in command("record", script, 300, 300).stderr
    first = command("tune", "--own", "--json")
    assert (tmp_path / "runs").read_text() == "run ", "a measurer never runs the script"
    assert "increment_kernel" in first.stderr and json.loads(first.stdout)["tasks"][0]["best_config"]["BLOCK"] == 256

    # Other random tensors, and one more shape.
    command("record", script, 300, 500)
    second = json.loads(command("tune", "--own", "--json").stdout)
    assert second["trials"] == 4 and json.loads(first.stdout)["tasks"][0]["id"] in [
        task["id"] for task in second["tasks"]
    ]

    assert command("apply", "tuning/dispatch.json", script, 300, 777).stdout == "256 False\n"
    write(script, SCRIPT.replace("count) + 1", "count) - -1"))
    edited = command("apply", "tuning/dispatch.json", script, 300, 777)
    assert edited.stdout.endswith("True\n") and edited.stderr.count("`increment_kernel` has changed") == 1


def test_a_fleet_tunes_a_saved_recording_in_the_users_own_space(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    recorded(lambda: kernels.plain_double(torch.rand(3000))).save(tmp_path / "calls.zip")
    address, amqp, redis = free_address(), os.environ["TUNEFLEET_TEST_AMQP_URL"], os.environ["TUNEFLEET_TEST_REDIS_URL"]
    with (
        Service("serve", "--amqp", amqp, "--redis", redis, "--listen", address),
        Service("measurer", "--amqp", amqp, "--allow", "command", "--device-class", "triton-interpreter"),
    ):
        space = {"double_kernel": [{"BLOCK": 4096}, {"BLOCK": 4096, "FAULT": kernels.SKIPS}]}
        result = tunefleet.triton.tune(
            tmp_path / "calls.zip", work_dir=tmp_path, server=connected(address), space=space
        )
    (task,) = result.status["tasks"]
    assert task["outcomes"] == {"ok": 2, "wrong_result": 1}
    assert task["best_config"] == {"BLOCK": 4096, "FAULT": kernels.NONE, "num_warps": 4}


def crash(args):
    os._exit(1)


def test_an_own_configuration_that_crashes_costs_only_itself(tmp_path):
    double = kernels.doubler(0, 0, 0)
    double.kernel.configs[-1].pre_hook = crash
    calls = recorded(lambda: double(torch.rand(100)))
    (task,) = tunefleet.triton.tune(calls, work_dir=tmp_path, space="own").status["tasks"]
    assert task["outcomes"] == {"ok": 2, "crash": 1}


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"space": {"doubel_kernel": "own"}}, "none of those recorded: double_kernel"),
        ({"space": {"double_kernel": {"BLOK": [1]}}}, "no parameter `BLOK` to tune; it has: BLOCK"),
        ({"space": {"double_kernel": {"BLOCK": 64}}}, "as a list"),
        ({"space": "all"}, "dictionary by kernel"),
        ({"l2": "hot"}, '"warm" or "cold"'),
        ({"tolerance": "1%"}, "a fraction"),
        ({"scratch": {"double_kernel": ["z"]}}, "no argument `z`"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_starts(tmp_path, options, advice):
    with pytest.raises(ValueError, match=advice):
        tunefleet.triton.tune(recorded(lambda: kernels.plain_double(torch.rand(9))), work_dir=tmp_path / "w", **options)
    assert not (tmp_path / "w").exists()


def test_the_example_runs(tmp_path):
    assert "relative error" in python(tmp_path, EXAMPLES / "tune_model.py", "--trials", 20).stdout


def test_the_gpu_checks_race_runs(tmp_path):
    main = ROOT / "scripts" / "gpu_check" / "main.py"
    said = python(tmp_path, main, binary.find(), "--small", "--steps", "triton").stdout
    assert said.count("| `tunefleet.triton`, on ") == 2 and "the goal of 0.2 is" in said


ODD = """
    def fewer_stages(configs, args, **kwargs):
        for config in configs:
            config.num_stages = 1
        return configs
    configs = [triton.Config({"FLOOR": floor}) for floor in (float("-inf"), -1e30)]
    @triton.autotune(configs, key=[], prune_configs_by={"early_config_prune": fewer_stages})
    @triton.jit
    def odd_kernel(y, größe, FLOOR: tl.constexpr):
        tl.store(y, tl.maximum(größe * 1.0, FLOOR))
    @triton.autotune([triton.Config({"BLÖCK": block}) for block in (1, 2)], key=[])
    @triton.jit
    def refused_kernel(y, BLÖCK: tl.constexpr):
        tl.store(y, 1.0)
    @triton.heuristics({"num_warps": lambda args: 2})
    @triton.jit
    def fixed_kernel(y):
        tl.store(y, 1.0)
    def run():
        odd_kernel[(1,)](torch.zeros(1), 3)
        refused_kernel[(1,)](torch.zeros(1))
        fixed_kernel[(1,)](torch.zeros(1))
    """


def test_odd_kernels_are_tuned_or_named_and_stop_no_other(tmp_path, benchmarks, caplog):
    path = write(tmp_path / "odd.py", ODD)
    result = tunefleet.triton.tune(recorded(load(path).run), work_dir=tmp_path, trials=3)
    assert [task["name"] for task in result.status["tasks"]] == ["odd_kernel"]
    assert result.untunable.keys() == {"refused_kernel", "fixed_kernel"}
    caplog.clear()
    with tunefleet.triton.apply(result.dispatch):
        load(path).odd_kernel[(1,)](torch.zeros(1), 5)
    assert not benchmarks and not caplog.records, "pruning that edits the configurations is no edit of the kernel"


def test_an_interrupted_run_leaves_a_file_that_can_be_applied(tmp_path, monkeypatch, benchmarks):
    def interrupted(client, name, **_):
        wait_for("a result", lambda: client.status(name)["tasks"][0]["best_ms"])
        raise KeyboardInterrupt

    monkeypatch.setattr(tunefleet.Client, "wait", interrupted)
    double = kernels.doubler(0, 0)
    with pytest.raises(KeyboardInterrupt):
        tunefleet.triton.tune(recorded(lambda: double(torch.rand(100))), work_dir=tmp_path)
    with tunefleet.triton.apply(tmp_path / "dispatch.json"):
        assert double(torch.ones(7)).tolist() == [2] * 7 and not benchmarks
