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
    (tmp_path / "costs.py").write_text("FLOOR = 0.5")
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
