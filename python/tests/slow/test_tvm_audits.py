"""Wrong TVM kernels that pass their first call."""

import json

import pytest
import tunefleet
import tvm
from small_model import CPU
from tunefleet.tvm import runner
from tunefleet.tvm.builders import Builders
from tvm import te

SIZE = 256


def kernel(formula):
    x = te.placeholder((SIZE,), "float32", name="x")
    y = te.compute((SIZE,), lambda i: formula(x[i], i), name="y")
    return tvm.IRModule({"main": te.create_prim_func([x, y]).with_attr("global_symbol", "main")})


def masked(factor):
    return kernel(lambda x, i: tvm.tirx.if_then_else(i % 8 == 0, factor * x, -1e9))


@pytest.fixture(scope="module")
def builders():
    pool = Builders(1, 120)
    yield pool
    pool.close()


def audit(builders, folder, right, candidate):
    target = tvm.target.Target(CPU)
    files = {runner.ARGUMENTS: json.dumps([["float32", [SIZE]]] * 2).encode()}
    files |= (
        builders.build([right], target, runner.REFERENCE)[0] | builders.build([candidate], target, runner.CANDIDATE)[0]
    )
    for name, content in files.items():
        (folder / name).write_bytes(content)
    measurer, request = runner.Runner(), {"folder": str(folder), "sizes": {"device": "cpu"}, "depth": "finalist"}
    measurer.prepare(request)
    measurer.measure(request)
    return measurer.audit(request)


def test_a_right_kernel_passes_and_a_constant_one_is_warned_of(builders, tmp_path_factory):
    root = kernel(lambda x, i: tvm.tirx.sqrt(x))
    assert audit(builders, tmp_path_factory.mktemp("root"), root, root) == []
    constant = kernel(lambda x, i: tvm.tirx.const(3, "float32"))
    assert (
        "does not depend on the inputs" in audit(builders, tmp_path_factory.mktemp("constant"), constant, constant)[0]
    )


def test_a_lost_abs_shows_where_the_kernels_own_inputs_are_positive(builders, tmp_path):
    def formula(absolute):
        return kernel(lambda x, i: tvm.tirx.if_then_else(i % 2 == 0, tvm.tirx.sqrt(x), absolute(x)))

    with pytest.raises(tunefleet.WrongResult, match=r"the input was floats in \[-1"):
        audit(builders, tmp_path, formula(tvm.tirx.abs), formula(lambda x: x))


@pytest.mark.parametrize("mask", [lambda x, i: -1e9 * (2 + x), lambda x, i: 300 * x - 1e4])
@pytest.mark.parametrize("right", [0.0, 2.0])
def test_a_mask_of_many_values_hides_no_wrong_score(builders, tmp_path, mask, right):
    def scores(factor):
        return kernel(lambda x, i: tvm.tirx.if_then_else(i % 8 == 0, factor * x, mask(x, i)))

    with pytest.raises(tunefleet.WrongResult, match="element 0 is"):
        audit(builders, tmp_path, scores(right), scores(right + 0.1))


def test_a_mask_hides_no_wrong_score(builders, tmp_path):
    with pytest.raises(tunefleet.WrongResult, match="element 0 is"):
        audit(builders, tmp_path, masked(2.0), masked(2.02))


@pytest.mark.parametrize(
    ("is_skipped", "words"),
    [(lambda call: call > 1, "not those that were timed"), (lambda call: call % 8 == 7, "it has a race")],
)
def test_a_kernel_that_skips_later_calls_is_caught(builders, tmp_path, monkeypatch, is_skipped, words):
    """TVM's kernels have no state, so a stand-in for the library supplies it."""
    real_load, calls = runner._load, iter(range(1, 1 << 30))

    class Skipping:
        def __init__(self, library):
            self.library = library

        def __getitem__(self, name):
            return lambda *tensors: None if is_skipped(next(calls)) else self.library[name](*tensors)

        def time_evaluator(self, name, *arguments, **settings):
            def run(*tensors):
                for _ in range(2):
                    self[name](*tensors)
                return type("Timing", (), {"mean": 1e-3})

            return run

    def load(folder, stem):
        return Skipping(real_load(folder, stem)) if stem == runner.CANDIDATE else real_load(folder, stem)

    monkeypatch.setattr(runner, "_load", load)
    double = kernel(lambda x, i: 2 * x)
    with pytest.raises(tunefleet.WrongResult, match=words):
        audit(builders, tmp_path, double, double)
