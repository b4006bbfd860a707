import importlib
import platform
import sys

import pytest
import tunefleet

KERNELS = """
import os
import tunefleet
from costs import FLOOR

class OutOfResources(Exception):
    pass

@tunefleet.task(
    parameters={"X": range(1, 9)}, sizes={"N": 10, "MODE": "1 + 1"}, constraints=["X != 8"], files=["costs.py"]
)
def kernel(X, N, MODE):
    print("chatter", end="")
    assert MODE == "1 + 1" and X != 1
    if X == 2:
        raise OutOfResources("shared memory")
    if X == 3:
        os._exit(3)
    return [1, 2] if X == 4 else FLOOR + N * X
"""


def load(tmp_path, monkeypatch, name, source):
    (tmp_path / f"{name}.py").write_text(source)
    (tmp_path / "costs.py").write_text("FLOOR = 0.5\ndef describe(): return {'scale': (10,)}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, name, raising=False)
    return importlib.import_module(name)


def test_a_function_is_tuned_at_two_sizes_and_each_failure_is_named(client, tmp_path, monkeypatch):
    kernel = load(tmp_path, monkeypatch, "kernels", KERNELS).kernel
    assert kernel(5, 1, "1 + 1") == 5.5
    large = kernel.variant("large", sizes={"N": 100}, weight=2, constraints=["X > 6"])
    status = tunefleet.tune(kernel, large, name="timed", server=client, stop={"task_patience": "off"})
    assert status["latency_ms"] == 50.5 + 2 * 700.5
    trials = {trial["config"]["X"]: trial for trial in client.history("timed", "kernel")}
    outcomes = [trials[x]["outcome"] for x in range(1, 6)]
    assert outcomes == ["wrong_result", "compile_error", "crash", "launch_error", "ok"]
    assert "kernels.py:14" in trials[1]["error"] and "one time in milliseconds" in trials[4]["error"]


def test_only_a_shared_server_needs_replace_to_take_a_running_campaigns_name(client, tmp_path, monkeypatch):
    kernel = load(tmp_path, monkeypatch, "namesake", KERNELS).kernel.variant("few", sizes={}, constraints=["X == 5"])
    waiting = {"name": "t", "backend": "command", "command": ["echo", "1"], "search": "client"}
    for name in ("shared", "own"):
        client.submit({"name": name, "task": [waiting]})
    remote = tunefleet.Client(client.url, client._transport.token)
    with pytest.raises(tunefleet.Refused, match="pass `replace=True`"):
        tunefleet.tune(kernel, name="shared", server=remote)
    assert tunefleet.tune(kernel, name="shared", server=remote, replace=True)["latency_ms"] == 50.5
    assert tunefleet.tune(kernel, name="own", server=client)["latency_ms"] == 50.5


def test_a_file_that_tunes_on_import_is_told_so(client, tmp_path, monkeypatch):
    source = (
        "import os, tunefleet\n@tunefleet.task(parameters={'X': [1]})\ndef kernel(X): return X\n"
        "if not os.path.exists(os.path.dirname(__file__) + '/costs.py'): tunefleet.tune(kernel, name='inner')"
    )
    status = tunefleet.tune(load(tmp_path, monkeypatch, "eager", source).kernel, name="eager", server=client)
    assert "__main__" in status["tasks"][0]["error"]


def top_level(X):
    return X


def test_a_function_that_a_measurer_could_not_call_is_refused():
    with pytest.raises(TypeError, match="top level"):
        tunefleet.task(parameters={"X": [1]})(lambda X: X)
    with pytest.raises(TypeError, match="parameters and sizes"):
        tunefleet.task(parameters={"X": [1], "Y": [1]})(top_level)
    with pytest.raises(TypeError, match="`N` is not one of the sizes"):
        tunefleet.task(parameters={"X": [1]})(top_level).variant("other", sizes={"N": 1})


def test_the_same_call_goes_on_once_a_measurer_is_mended(client, tmp_path, monkeypatch):
    source = (
        "import os, tunefleet\n"
        "@tunefleet.task(parameters={'X': range(1, 9)})\n"
        f"def kernel(X):\n    os.stat({str(tmp_path / 'mended')!r})\n    return X\n"
    )
    kernel = load(tmp_path, monkeypatch, "mending", source).kernel

    def tune():
        return tunefleet.tune(kernel, name="mending", server=client, stop={"task_patience": 2})["tasks"][0]

    assert tune()["reason"] == "no_valid_config"
    (tmp_path / "mended").touch()
    assert tune()["best_ms"] is not None


def test_results_state_the_versions_of_what_the_function_imports(client, tmp_path, monkeypatch):
    source = "import pytest, tunefleet\n@tunefleet.task(parameters={'X': [1]}, python=%r)\ndef kernel(X): return X\n"
    kernel = load(tmp_path, monkeypatch, "versions", source % sys.executable).kernel
    tunefleet.tune(kernel, name="versions", server=client)
    toolchain = client.best("versions")["tasks"][0]["toolchain"]
    assert toolchain.endswith(f"Python {platform.python_version()}, pytest {pytest.__version__}")


STAGED = """
import os, tunefleet
from costs import describe

def note(event):
    with open(%r, "a") as events:
        print(event, os.getpid(), file=events)

def build(X, N):
    note("compile")
    stage = tunefleet.stage()
    assert X != 1, "no such tile"
    (stage.cache / f"{X}-{N}").write_text(str(X * stage.target["scale"][0]))

@tunefleet.task(parameters={"X": [1, 2, 3]}, sizes={"N": 1}, compile=build, compile_target=describe, files=["costs.py"])
def kernel(X, N):
    note(f"run-{X}")
    stage = tunefleet.stage()
    assert stage.target == {"scale": [10]}
    assert os.environ.get("TUNEFLEET_MEASURING") is None or os.environ["TRITON_CACHE_DIR"] == str(stage.cache)
    return float((stage.cache / f"{X}-{N}").read_text())
"""


def test_a_compile_function_builds_in_other_processes_for_the_measurers_target(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    kernel = load(tmp_path, monkeypatch, "staged", STAGED % str(tmp_path / "events")).kernel
    large = kernel.variant("large", sizes={"N": 2})
    status = tunefleet.tune(kernel, large, name="staged", state=tmp_path / "state", stop={"task_patience": "off"})
    for task in status["tasks"]:
        assert (task["best_ms"], task["outcomes"]) == (20, {"ok": 2, "compile_error": 1})
    events = [line.split() for line in (tmp_path / "events").read_text().splitlines()]
    assert {event for event, _ in events} == {"compile", "run-2", "run-3"}
    compilers = {process for event, process in events if event == "compile"}
    assert compilers.isdisjoint(process for event, process in events if event != "compile")
    assert large(3, N=2) == 30


SHAPES = """
import os, tunefleet

def build(X, N): pass

@tunefleet.task(parameters={"X": range(1, 5)}, shapes=[{"N": N, "weight": 2} for N in range(1, 41)], compile=%s)
def kernel(X, N):
    with open(%r, "a") as runs:
        print(os.getpid(), file=runs)
    return X * N
"""


@pytest.mark.parametrize("build", ["None", "build"])
def test_one_process_times_forty_shapes(tmp_path, monkeypatch, build):
    kernel = load(tmp_path, monkeypatch, "forty", SHAPES % (build, str(tmp_path / "runs"))).kernel
    with tunefleet.connect(state=tmp_path / "state") as client:
        status = tunefleet.tune(kernel, name="forty", server=client, stop={"task_patience": "off"}, progress=False)
    assert [task["best_ms"] for task in status["tasks"]] == list(range(1, 41))
    assert len(set((tmp_path / "runs").read_text().split())) == 1


def test_a_missing_package_ends_a_staged_run_with_its_name(tmp_path, monkeypatch):
    source = (
        "import os, tunefleet\nif os.environ.get('TUNEFLEET_MEASURING'): import no_such_package\n"
        "def build(X): pass\n@tunefleet.task(parameters={'X': [1]}, compile=build)\ndef kernel(X): return X\n"
    )
    with pytest.raises(tunefleet.Blocked, match="No module named 'no_such_package'"):
        tunefleet.tune(load(tmp_path, monkeypatch, "lacking", source).kernel, name="lacking", state=tmp_path / "state")


def test_a_stage_that_a_measurer_could_not_run_is_refused():
    for keys, problem in [
        ({"compile": lambda X: None}, "top level"),
        ({"compile": "build"}, "top level"),
        ({"compile": load}, "`load` must take exactly the parameters"),
        ({"compile": top_level, "compile_target": top_level}, "no arguments"),
        ({"compile_target": top_level}, "only with `compile`"),
    ]:
        with pytest.raises(TypeError, match=problem):
            tunefleet.task(parameters={"X": [1]}, **keys)(top_level)
