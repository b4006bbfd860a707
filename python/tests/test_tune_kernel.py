import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tunefleet
from tunefleet import Refused, TunefleetError, run_kernel, tune_kernel, tune_kernels
from tunefleet.kernel_tuner import signature
from tunefleet.kernel_tuner.call import Call
from tunefleet.kernel_tuner.results import read, show
from tunefleet.kernel_tuner.space import Space

ROOT = Path(tunefleet.__file__).parents[2]
X = np.arange(1, 65, dtype=np.float32)
# With V = 3 it is wrong, and with V = 4 it does not compile.
BODY = """
#if V == 4
#error four
#endif
    for (int i = 0; i < n; i++) y[i] += (V == 3 ? 3 : 2) * x[i];
"""
VOID = f"void twice(float *y, float *x, int n) {{ {BODY} }}"
TIMED = f"float twice(float *y, float *x, int n) {{ {BODY} return 10 - V; }}"


def twice(**changes):
    return {
        "kernel_name": "twice",
        "kernel_source": VOID,
        "problem_size": 64,
        "arguments": [np.ones_like(X), X, np.int32(64)],
        "tune_params": {"V": [1, 2]},
        "answer": [1 + 2.0 * X.astype(np.float64), None, None],
    } | changes


def outcomes(results):
    return [result.get("outcome", "ok") for result in results]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_package_is_imported_without_numpy():
    code = "import sys; sys.modules['numpy'] = None; from tunefleet import *"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python", check=True)


def test_positional_arguments_come_in_kernel_tuners_order():
    order = """kernel_name kernel_source problem_size arguments tune_params grid_div_x grid_div_y grid_div_z
        restrictions answer atol verify verbose lang device platform smem_args cmem_args texmem_args compiler
        compiler_options defines log iterations block_size_names quiet strategy strategy_options cache metrics
        simulation_mode parallel observers objective objective_higher_is_better objectives seed"""
    assert inspect.getfullargspec(tune_kernel).args == order.split()


def test_a_void_function_gives_results_in_kernel_tuners_form(client, capsys, caplog):
    metrics = {"rate": lambda result: 1 / result["time"], "double": "2 * rate"}
    call = twice(tune_params={"V": np.array([4, 3, 2, 1, 0])}, restrictions="V > 0", metrics=metrics)
    results, env = tune_kernel(**call, server=client, verbose=True)
    assert [result["V"] for result in results] == [4, 3, 2, 1]
    assert outcomes(results) == ["compile_error", "wrong_result", "ok", "ok"]
    assert [result["__error__"] for result in results[:2]] == ["CompilationFailedConfig", "RuntimeFailedConfig"]
    best = env["best_config"]
    assert best is min(results[2:], key=lambda result: result["time"])
    assert client.best(env["campaign"])["tasks"][0]["config"] == {"V": best["V"]}
    assert best["double"] == 2 / best["time"] and best["times"] == [best["time"]] and env["total_compile_time"] > 0
    assert json.loads(json.dumps([results, env]))[1]["device_name"]
    assert "#error four" in capsys.readouterr().out and "1 of 4 configurations" in caplog.text


def test_a_function_that_returns_its_time_is_ranked_by_it_and_checked(client, monkeypatch):
    theirs = SimpleNamespace(RuntimeFailedConfig=type("RuntimeFailedConfig", (str,), {}))
    monkeypatch.setitem(sys.modules, "kernel_tuner.util", theirs)
    call = twice(kernel_source=TIMED, tune_params={"V": [1, 2, 3, 4]}, iterations=3, compiler="g++")
    results, env = tune_kernel(**call, server=client)
    assert outcomes(results) == ["ok", "ok", "wrong_result", "compile_error"]
    assert [result["time"] for result in results[:2]] == [9, 8] and env["best_config"]["V"] == 2
    assert isinstance(results[2]["__error__"], theirs.RuntimeFailedConfig)
    slowest = {"metrics": {"GB/s": "time"}, "objective": "GB/s"}
    assert tune_kernel(**call, **slowest, server=client)[1]["best_config"]["V"] == 1


def test_a_function_that_returns_its_time_is_checked_to_its_last_element(client):
    y = np.zeros(40_000, np.int32)
    with pytest.raises(TunefleetError, match=r"y\[39999\] is 7, but should be 0"):
        tune_kernel("k", "float k(int *y) { y[39999] = V; return 1; }", 1, [y], {"V": [7]}, answer=[y], server=client)


def test_a_function_that_returns_its_time_reads_fresh_arrays_and_mistakes_are_named(client, caplog):
    source = "float k(float *y, float *z, int n) { z[0] = 1; return y[0] += V; }"
    options = {"block_size_names": ["v"], "server": client}
    results, _ = tune_kernel("k", source, 1, [X, X, np.int64(1)], {"V": [2]}, **options)
    assert results[0]["time"] == 3 and signature.find(source, "k").unread == {1, 2}
    assert "`arguments[2]` is a scalar of int64, and `k` takes `int n`" in caplog.text and "has 'v'" in caplog.text
    assert "arguments[0]" not in caplog.text
    with pytest.raises(TunefleetError, match="undefined symbol.*`compiler_options`"):
        tune_kernel("k", "float f(); float k(float *y, int n) { return f() + V; }", 1, [X], {"V": [1]}, server=client)
    assert "`k` has 2 parameters, and `arguments` has 1" in caplog.text


def test_a_time_below_the_winners_is_raised_and_kept_in_times(capsys):
    trials = [{"config": {"V": v}, "outcome": "ok", "time_ms": 1.0} for v in (1, 2)]
    server = SimpleNamespace(history=lambda *_: [], request=lambda *_, query: {"entries": trials, "next": None})
    call = Call(**twice())
    task = SimpleNamespace(call=call, space=Space(call), table={"name": "twice"})
    lucky, winner = read(server, "c", task, {"id": "t", "best_config": {"V": 2}, "best_ms": 2.0})
    assert lucky["time"] > winner["time"] == 2 and (lucky["times"], winner["times"]) == ([1], [2])
    show(task, ([lucky], {"best_config": winner}), verbose=False)
    assert capsys.readouterr().out == "V=1, time=2ms (raised to the winner's from 1ms)\nbest of twice: V=2, time=2ms\n"


def test_with_no_answer_the_outputs_are_found_and_compared(client, caplog):
    call = twice(answer=None, tune_params={"V": [1, 3]})
    assert sorted(outcomes(tune_kernel(**call, server=client)[0])) == ["ok", "wrong_result"]
    assert "with no `answer`" in caplog.text
    assert outcomes(tune_kernel(**call, atol=np.inf, server=client)[0]) == ["ok", "ok"]


def test_a_write_that_the_source_hides_is_reported_and_can_be_declared(client):
    source = "void set(float &y) { y = 5; }\nvoid twice(float *y, float *x, int n) { y[0] = V * 0; set(x[0]); }"
    call = twice(kernel_source=source, answer=None, tune_params={"V": [1]})
    with pytest.raises(TunefleetError, match="outputs="):
        tune_kernel(**call, server=client)
    assert outcomes(tune_kernel(**call, outputs=[0, 1], server=client)[0]) == ["ok"]


@pytest.mark.parametrize("kind, end", [("void", ""), ("float", "return 1;")])
def test_files_headers_macros_and_array_layouts_reach_the_function(client, tmp_path, kind, end):
    for name, text in {
        "src/k.c": f'#include "../near.h"\n#include <far.h>\n{kind} k(double *y, const double *z, float *work, bool b)'
        f"{{ work[0] = V; for (int i = 0; i < 6; i++) y[i] = z[2 * i + 1] * NEAR * FAR * grid_size_x * b; {end} }}",
        "near.h": "#define NEAR kernel_tuner",
        "include/far.h": "#define FAR 2",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    z = np.asfortranarray(np.arange(6).reshape(2, 3) * 1j)
    arguments = [np.zeros((2, 3), order="F"), z, X, np.bool_(True)]
    options = {"grid_div_x": ["V"], "compiler_options": ["-I", "include", ""], "server": client}
    answer = [np.arange(6) * 2 * 4, None, None, None]
    results, _ = tune_kernel("k", "src/k.c", 10, arguments, {"V": [3, 5]}, answer=answer, **options)
    assert outcomes(results) == ["ok", "wrong_result"]


def test_functions_restrict_generate_and_define(client):
    def generate(config):
        return f"void twice(float *y, float *x, int n) {{ int V = {config['V']}; y[0] = V + SUM + TEN + ONE; }}"

    call = twice(
        kernel_source=generate,
        tune_params={"V": [1, 2, 3], "W": [0, 1]},
        restrictions=[
            lambda config: config["V"] / config["W"] < 3,
            lambda W: W < 2,
            lambda p, low=0: p["V"] > low,
            "V > 0",
        ],
        defines={"SUM": "(W - V)", "TEN": lambda config: 10 * config["W"], "ONE": 1},
        answer=[np.array([12] + [1] * 63), None, None],
    )
    results, _ = tune_kernel(**call, server=client)
    assert [(result["V"], result["W"]) for result in results] == [(1, 1), (2, 1)]
    assert outcomes(results) == ["ok", "ok"] and not {"SUM", "tunefleet_source"} & set(results[0])


def test_kernels_share_one_budget(client, caplog):
    kernels = [twice(kernel_source=TIMED, tune_params={"V": range(-low - 20, -low)}, weight=low) for low in (1, 50)]
    tuned = tune_kernels(kernels, strategy="pso", strategy_options={"max_fevals": 5, "time_limit": 600}, server=client)
    assert sum(len(results) for results, _ in tuned) == 5 and tuned[1][1]["best_config"]["V"] < -50
    assert "in place of 'pso'" in caplog.text


def test_a_cache_is_written_and_then_guides_the_search(client, caplog):
    call = twice(kernel_source=TIMED, tune_params={"V": range(-12, 0)}, cache="times", quiet=True)
    first, env = tune_kernel(**call, strategy="random_sample", strategy_options={"fraction": 0.5}, server=client)
    saved = json.loads(Path("times.json").read_text())
    assert saved["cache"] == {str(result["V"]): result for result in first} and len(first) == 6

    Path("times.json").write_text(theirs := json.dumps(saved | {"device_name": "another"}))
    tune_kernel(**call, strategy_options={"max_fevals": 1}, server=client, name="seeded")
    assert "times.json" in client.status("seeded")["tasks"][0]["seeded_from"][0]
    assert Path("times.json").read_text() == theirs and "not added" in caplog.text


def test_ctrl_c_saves_the_cache(client, monkeypatch):
    def interrupted(name, progress):
        tunefleet.Client.wait(client, name)
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tune_kernel(**twice(kernel_source=TIMED), cache="c.json", server=client)
    assert json.loads(Path("c.json").read_text())["cache"]["2"]["time"] == 8


def test_only_a_state_folder_keeps_anything(tmp_path, capfd):
    call = twice(kernel_source=TIMED, tune_params={"V": [1]}, quiet=True)
    tune_kernel(**call)
    assert list(tmp_path.iterdir()) == [] and capfd.readouterr() == ("", "")
    first, again = (tune_kernel(**call, state="kept", cache="c", strategy="auto")[0][0] for _ in range(2))
    assert first["compile_time"] == again["compile_time"] > 0


CUDA = "__global__ void twice(float *y, float *x, int n) { y[0] = x[0]; }"


@pytest.mark.parametrize(
    "changes, words",
    [
        *[({name: 1}, f"`{name}`") for name in ("verify", "device", "platform", "texmem_args", "log", "observers")],
        *[({name: 1}, f"`{name}`") for name in ("simulation_mode", "objectives", "state", "parallel")],
        *[({"iterations": count}, "`iterations`") for count in (0, 32)],
        ({"verify": np.allclose}, "`verify`"),
        ({"arguments": [X, np.broadcast_to(X[0], 1 << 28), np.int32(0)]}, "`arguments[1]`"),
        ({"lang": "HIP"}, "lang='HIP'"),
        ({"kernel_source": "__kernel void twice() {}"}, "OpenCL"),
        ({"kernel_source": CUDA, "lang": "C"}, "launcher"),
        ({"kernel_source": CUDA, "smem_args": {"carveout": 1}}, "smem_args['carveout']"),
        ({"kernel_source": CUDA, "problem_size": 1.5}, "`problem_size`"),
        ({"kernel_source": CUDA.replace("twice", "NAME"), "answer": None}, "outputs=[0]"),
        ({"kernel_source": "missing.cu"}, "missing.cu"),
        ({"kernel_source": TIMED.replace("float", "double", 1)}, "as a `float`"),
        ({"cmem_args": {"c": X}}, "`cmem_args`"),
        ({"compiler": "icc"}, "`compiler`"),
        ({"strategy": "nsga2"}, "strategy='nsga2'"),
        ({"strategy": "pso", "strategy_options": {"popsize": 3}}, "strategy_options['popsize']"),
        ({"metrics": {"rate": lambda result: 1 / result["tmie"]}}, "metrics['rate']"),
        ({"objective": "energy"}, "objective='energy'"),
        ({"objective": "GB/s", "metrics": {"GB/s": "1 / time"}, "strategy": "auto"}, "`objective`"),
        ({"arguments": [X, X, 64]}, "`arguments[2]`"),
        ({"arguments": [X, X[:0], np.int32(0)]}, "`arguments[1]`"),
        ({"answer": [X]}, "`answer`"),
        ({"answer": [X[:3], None, None]}, "`answer[0]` has 3 elements"),
        ({"outputs": [2]}, "`outputs`"),
        ({"defines": {"V": "V + 1"}}, "defines['V']"),
        ({"restrictions": ["U > 1"]}, "`U`"),
        ({"restrictions": lambda config: False}, "`restrictions`"),
        ({"restrictions": lambda config: True, "tune_params": {"V": range(70000)}}, "`restrictions`"),
        *[({"cache": name}, "`cache`") for name in ("nowhere/c.json", True)],
        *[({"atol": atol}, "`atol`") for atol in (None, -1)],
        ({"verify": lambda outputs: True}, "`verify` must be"),
        ({"tune_params": [1, 2]}, "`tune_params`"),
        ({"compiler_options": [3]}, "`compiler_options`"),
        ({"strategy_options": {"time_limit": "5"}}, "strategy_options['time_limit']"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, changes, words):
    with pytest.raises(Refused, match=re.escape(words)):
        tune_kernel(**twice(**changes), server=client)


def test_iterations_are_the_fewest_samples_even_where_results_could_be_reused():
    call = twice(tune_params={"V": [5, 6]}, state="kept")
    tune_kernel(**call)
    env = tune_kernel(**call, iterations=40)[1]
    (journal,) = Path("kept/campaigns").glob(f"{env['campaign']}*")
    assert set(re.findall(r'"samples":(\d+)', journal.read_text())) == {"40"}


@pytest.mark.parametrize("source", [VOID, TIMED])
def test_run_kernel_gives_the_arguments_as_one_call_left_them(client, source):
    y, x = np.ones((8, 8), np.float32, order="F"), X.reshape(8, 8).T
    left = run_kernel("twice", source, 64, [y, x, np.int32(64)], {"V": 3})
    assert np.array_equal(left[0], 1 + 3 * x) and np.array_equal(left[1], x) and left[2] == 64 and np.all(y == 1)
    call = twice(kernel_source=source, arguments=[y, x, np.int32(64)], answer=left, tune_params={"V": [1, 3]})
    assert outcomes(tune_kernel(**call, server=client)[0]) == ["wrong_result", "ok"]


def test_run_kernel_needs_no_parameter_and_says_why_a_call_failed():
    source = "int fill(int *y, int n) { for (int i = 0; i < n; i++) y[i] = i; return 0; }"
    assert list(run_kernel("fill", source, 1, [np.zeros(3, np.int32), np.int32(3)], {})[0]) == [0, 1, 2]
    with pytest.raises(TunefleetError, match=r"out of bounds: y\[3\]"):
        run_kernel("fill", source, 1, [np.zeros(3, np.int32), np.int32(4)], {})
    with pytest.raises(TunefleetError, match="(?s)compile_error.*#error four"):
        run_kernel("twice", VOID, 64, twice()["arguments"], {"V": 4})
    with pytest.raises(Refused, match="no keyword `answer`"):
        run_kernel("twice", VOID, 64, twice()["arguments"], {"V": 1}, compiler_options=["-O1"], answer=[])


# V partial sums of 1 to 64. With V = 3 the last number is left out.
PARTIAL_SUMS = "sum(int *y, const float *x) { for (int i = 0; i < 64 / PARTS * PARTS; i++) y[i % PARTS] += x[i]; END }"


@pytest.mark.parametrize("kind, end", [("void ", ""), ("float ", "return V;")])
def test_verify_judges_every_output_in_place_of_the_comparison(kind, end, caplog):
    def verify(answer, result, atol):
        assert result[1] is None and atol == 0.5
        return result[0].sum() == answer[0]

    call = ("sum", kind + PARTIAL_SUMS.replace("END", end), 1, [np.zeros(8, np.int32), X], {"V": [3, 4, 8]})
    keywords = {"answer": [X.sum(), None], "atol": 0.5, "defines": {"V": "V", "PARTS": lambda config: config["V"]}}
    results, env = tune_kernel(*call, **keywords, verify=verify, cache="c")
    assert outcomes(results) == ["wrong_result", "ok", "ok"] and env["best_config"]["V"] != 3
    assert "time" not in json.loads(Path("c.json").read_text())["cache"]["3"] and env["total_verification_time"] > 0
    assert "tolerance" not in caplog.text and "`verify` rejects the output of {'V': 3}" in caplog.text


def test_cupy_arrays_are_copied_to_the_host_and_back(monkeypatch):
    class OnDevice:
        def __init__(self, array):
            self.shape, self.get = array.shape, lambda order="C": array

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=OnDevice, asarray=OnDevice))
    left = run_kernel("twice", VOID, 64, [OnDevice(X), OnDevice(X), np.int32(64)], {"V": 1})
    assert np.array_equal(left[0].get(), 3 * X)


@pytest.mark.parametrize(
    "body, is_input",
    [
        *[(body, True) for body in ("s = p[q[0]];", "if (p[0] == 1 || p[1].x <= 2) s++;", "/* p[0] = 1; */")],
        *[(body, False) for body in ("p[q[0]] = 1;", "p[0].x <<= 1;", "++p[0];", "*p = 1;", "add(&p[0]);", "f(p);")],
        *[(body, False) for body in ("float &r = p[0];", "(p[0])--;", "\n#define SET p[0] = 1\n")],
    ],
)
def test_a_pointer_is_an_input_only_if_it_is_plainly_read(body, is_input):
    source = f"void k(int);\nvoid k(float *const p, const pair<int, int> *q) {{ g(q); {body} }}"
    assert signature.find(source, "space::k<1>").inputs == ({0, 1} if is_input else {1})


@pytest.fixture
def test_driver(tmp_path, monkeypatch):
    """The test double of the CUDA driver, which runs kernels on the CPU, with the real NVRTC."""
    tools, fake = Path(os.environ.get("TUNEFLEET_TOOLS", ROOT / ".tools")), ROOT / "tests/tests/cuda/fake"
    flags = [f'-DFAKE_INCLUDE="{fake / "include"}"', f"-I{tools}/nvrtc-12/nvidia/cuda_runtime/include"]
    build = ["c++", "-std=c++20", "-shared", "-fPIC", *flags, fake / "libcuda.cpp", "-ldl", "-o", "libcuda.so.1"]
    subprocess.run(build, check=True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("FAKE_CUDA_FOLDER", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("TUNEFLEET_NVRTC", str(tools / "nvrtc-13"))


def test_a_machine_that_cannot_run_cuda_says_what_it_lacks(test_driver, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("tunefleet.embedded._BLOCKED_SECONDS", 0)
    with pytest.raises(tunefleet.Blocked, match="offers `cuda`: .*GPU"):
        tune_kernel(**twice(kernel_source=CUDA))


def test_cuda_kernels_get_their_grid_and_their_constant_and_shared_memory(test_driver):
    source = """
    __constant__ float scale[1];
    __global__ void k(float *y, float *x) {
        for (int t = 0; t < tile; t++) {
            int i = (blockIdx.x * tile + t) * blockDim.x + threadIdx.x;
            y[i] += scale[0] * x[i];
        }
    }"""
    strings = {
        "kernel_name": "k",
        "kernel_source": source,
        "problem_size": np.int32(64),
        "arguments": [np.zeros_like(X), X],
        "tune_params": {"block_size_x": [16, 2048], "tile": [2]},
        "grid_div_x": ["block_size_x", "tile"],
        "cmem_args": {"scale": np.float32(3)},
        "answer": [3 * X, None],
    }
    functions = strings | {
        "tune_params": {"threads": [16], "tile": [1, 2]},
        "block_size_names": ["threads"],
        "problem_size": lambda config: 64 // config["tile"],
        "grid_div_x": lambda config: config["threads"],
        # The second is more than any GPU has.
        "smem_args": {"size": lambda config: 1024 ** config["tile"]},
    }
    no_macros = strings | {
        "kernel_name": "k<tile>",
        "kernel_source": source.replace("__global__", "template <int tile> __global__"),
        "defines": {},
    }
    tuned = tune_kernels([strings, functions, no_macros])
    assert [outcomes(results) for results, _ in tuned] == [["ok"], ["ok", "launch_error"], ["ok"]]


def test_cuda_outputs_come_back_from_the_device_that_is_asked_for(test_driver, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_GPUS", "First,Second")
    source = "__global__ void k(int *y, float *x) { y[threadIdx.x] = x[threadIdx.x] * (block_size_x == 8 ? 1 : 2); }"
    call, seen = ("k", source, 1, [np.zeros(64, np.int32), X]), []
    assert np.array_equal(run_kernel(*call, {"block_size_x": 64}, device=1)[0], 2 * X)

    def verify(answer, result):
        seen.append(np.count_nonzero(result[0]))
        return answer is None and result[0][0] == 2 * result[1][0]

    results, env = tune_kernel(*call, {"block_size_x": [8, 16, 32]}, verify=verify, device=1)
    assert outcomes(results) == ["wrong_result", "ok", "ok"] and seen == [8, 16, 32] and "second" in env["device_name"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(Refused, match="`device` is 1"):
        run_kernel(*call, {}, device=1)
