import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
from tunefleet import CompileError, WrongResult

from . import kernels
from .support import Bench, GraphLikeTimer, recorded


@pytest.fixture(autouse=True)
def many_launches(monkeypatch):
    monkeypatch.setattr("tunefleet.triton.measuring.InterpreterTimer", GraphLikeTimer)


def bench_of(folder, *faults, x=None, **options):
    x = torch.rand(100) if x is None else x
    # The output holds the right answer already, as memory from `torch.empty` may.
    return Bench(folder, recorded(lambda: kernels.doubler(*faults)(x, 2 * x)), **options)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (kernels.SKIPS, r"y\[1\] is unwritten"),
        (kernels.OVERRUNS, "writes outside y"),
        (kernels.SPOILS_INPUT, "changes x"),
        (kernels.OFF_BY_A_HUNDREDTH, r"y\[\d+\] is .*, but should be"),
    ],
)
def test_one_launch_shows_these_faults(tmp_path, fault, cause):
    bench = bench_of(tmp_path, 0, 0)
    assert bench.audit(BLOCK=16) == []
    with pytest.raises(WrongResult, match=cause):
        bench.prepare(FAULT=fault)
    bench.prepare()


def test_an_audit_tries_other_signs(tmp_path):
    bench = bench_of(tmp_path, 0, 0)
    bench.prepare(FAULT=kernels.LOSES_SIGN)
    with pytest.raises(WrongResult, match="both signs"):
        bench.audit(FAULT=kernels.LOSES_SIGN)


def test_skipping_zeros_is_caught_although_the_recorded_output_was_zeroed(tmp_path):
    x = torch.randn(100).relu()
    bench = Bench(tmp_path, recorded(lambda: kernels.doubler(0, 0)(x, torch.zeros(100))))
    with pytest.raises(WrongResult, match="unwritten"):
        bench.prepare(FAULT=kernels.SKIPS_ZEROS)


@pytest.mark.parametrize("faults", [(6, 0, 0), (6, 6, 0, 0, 0), (1, 0), (0, 6), (3, 0)])
def test_a_wrong_own_configuration_is_outvoted_even_if_it_is_first(tmp_path, faults):
    bench = bench_of(tmp_path, *faults)
    warnings = bench.audit(FAULT=0)
    assert kernels.OVERRUNS in faults or "disagree" in warnings[0]
    with pytest.raises(WrongResult):
        bench.prepare(FAULT=max(faults))


def test_a_fault_that_only_a_probe_shows_is_outvoted_too(tmp_path):
    bench = bench_of(tmp_path, kernels.LOSES_SIGN, 0, 0)
    bench.audit(FAULT=0)
    with pytest.raises(WrongResult):
        bench.audit(FAULT=kernels.LOSES_SIGN)


def test_a_reference_function_overrules_the_majority(tmp_path):
    reference = {"double_kernel": lambda args: args["y"].copy_(2 * args["x"])}
    bench = bench_of(tmp_path, 6, 6, 0, reference=reference)
    assert bench.audit(FAULT=0) == []
    with pytest.raises(WrongResult):
        bench.prepare()


def test_a_tolerance_and_a_workspace_can_be_given(tmp_path):
    bench_of(tmp_path / "a", 0, 0, tolerance=0.02).audit(FAULT=kernels.OFF_BY_A_HUNDREDTH)
    bench_of(tmp_path / "b", 0, 0, scratch={"double_kernel": ["x"]}).audit(FAULT=kernels.SPOILS_INPUT)


def test_integers_must_match_exactly(tmp_path):
    bench = bench_of(tmp_path, 0, 0, x=torch.arange(1000, 1100))
    bench.audit()
    with pytest.raises(WrongResult):
        bench.prepare(FAULT=kernels.SKIPS)


def test_inputs_of_zeros_give_a_warning_and_are_probed(tmp_path):
    bench = bench_of(tmp_path, 0, 0, x=torch.zeros(100))
    assert "only zeros" in bench.audit()[0]
    with pytest.raises(WrongResult, match="other numbers"):
        bench.audit(FAULT=kernels.OFF_BY_A_HUNDREDTH)


def test_a_kernel_that_works_in_place_gets_its_input_back(tmp_path):
    x = torch.rand(100)
    bench = Bench(tmp_path, recorded(lambda: kernels.doubler(0, 0, restore_value=["x"])(x, x)))
    bench.audit(BLOCK=16)
    with pytest.raises(WrongResult):
        bench.prepare(FAULT=kernels.SKIPS)


def zero_total(args, reset_only=False):
    args["total"].zero_()


@pytest.mark.parametrize("keys", [{"reset_to_zero": ["total"]}, {"hook": zero_total}, {"pre_hook": zero_total}])
def test_an_accumulator_is_zeroed_however_the_kernel_asks_for_it(tmp_path, keys):
    calls = recorded(lambda: kernels.summer(**keys)(torch.rand(100), torch.full([1], 5.0)))
    reference = {"sum_kernel": lambda args: args["total"].copy_(args["x"].sum())}
    assert Bench(tmp_path, calls, reference=reference).audit(BLOCK=32) == []


def test_pruning_decides_what_goes_first_and_rules_out_wider_configurations(tmp_path):
    def small(configs, args, **kwargs):
        return [config for config in configs if config.kwargs["BLOCK"] <= args["count"]] or configs[:1]

    double = kernels.doubler(0, 0, 0, prune_configs_by={"early_config_prune": small})
    bench = Bench(tmp_path, recorded(lambda: double(torch.rand(100))))
    assert [config["BLOCK"] for config in bench.table["configs"]] == [32, 64]
    bench.prepare(BLOCK=16)
    with pytest.raises(CompileError, match="early_config_prune"):
        bench.prepare(BLOCK=256)


def set_block(args):
    args["source"].block_shape = [args["BLOCK"]]


@triton.autotune([triton.Config({"BLOCK": block}, pre_hook=set_block) for block in (16, 32)], key=[])
@triton.jit
def descriptor_kernel(source, targets, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    tl.store(targets[0] + start + tl.arange(0, BLOCK), source.load([start]) + targets[1])


def test_descriptors_and_tuples_are_arguments_too(tmp_path):
    def run():
        source = TensorDescriptor.from_tensor(torch.rand(64), [4])
        descriptor_kernel[lambda meta: (64 // meta["BLOCK"],)](source, (torch.empty(64), 3))

    Bench(tmp_path, recorded(run)).audit(BLOCK=64)


@triton.jit
def quotient_kernel(x, y, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, 256, BLOCK):
        total += tl.load(x + tl.program_id(0) * 256 + start + tl.arange(0, BLOCK))
    tl.store(y + tl.program_id(0), 1 / tl.sum(total))


def test_an_ill_conditioned_output_does_not_fail_a_right_configuration(tmp_path):
    x = torch.randn(8, 256)
    x[0] -= x[0].mean() - 1e-7
    calls = recorded(lambda: quotient_kernel[(8,)](x, torch.empty(8), BLOCK=256))
    Bench(tmp_path, calls, space={"quotient_kernel": {"BLOCK": [8]}}).audit(BLOCK=8)


@triton.autotune([triton.Config({"BLOCK": 64, "SCALE": 1.0}, num_warps=warps) for warps in (4, 8)], key=[])
@triton.jit
def step_kernel(weights, gradients, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    update = 1e-3 * SCALE * tl.load(gradients + places).to(tl.float32)
    tl.store(weights + places, tl.load(weights + places).to(tl.float32) - update)


@pytest.mark.parametrize("element_type", [torch.float32, torch.float16])
@pytest.mark.parametrize("size", [1, 16])
def test_an_update_that_is_smaller_than_the_tolerance_or_the_last_bit_is_checked(tmp_path, element_type, size):
    weights, gradients = size * (1 + torch.rand(256)).to(element_type), 1 + torch.rand(256).half()
    bench = Bench(tmp_path, recorded(lambda: step_kernel[(4,)](weights, gradients)))
    assert bench.audit() == []
    for wrong in [{"BLOCK": 16}, {"SCALE": 0.5}]:
        with pytest.raises(WrongResult):
            bench.audit(**wrong)


def test_an_integer_output_that_nearly_holds_the_answer_is_poisoned(tmp_path):
    x = torch.arange(100)
    y = torch.where(x == 0, 7, 2 * x)
    bench = Bench(tmp_path, recorded(lambda: kernels.doubler(0, 0)(x, y)))
    with pytest.raises(WrongResult):
        bench.prepare(FAULT=kernels.SKIPS)


@triton.autotune([triton.Config({"SPLIT": split}) for split in (1, 2, 4)], key=[], reset_to_zero=["total", "turn"])
@triton.jit
def split_kernel(x, total, turn, SPLIT: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * (64 // SPLIT) + tl.arange(0, 64 // SPLIT)))
    assert tl.load(turn) == tl.program_id(0), "a kernel that waited for its turn would hang here"
    tl.store(total, part if SPLIT == 1 else tl.load(total) + part)
    tl.store(turn, (tl.program_id(0) + 1) % SPLIT + (tl.program_id(0) + 1 == SPLIT) * 9)


def test_what_is_reset_is_put_back_between_timed_launches_whichever_configuration_needs_it(tmp_path):
    x, total, turn = torch.rand(64), torch.zeros(1), torch.full([1], 9)
    bench = Bench(tmp_path, recorded(lambda: split_kernel[lambda meta: (meta["SPLIT"],)](x, total.add_(x.sum()), turn)))
    for split in (1, 2, 4):
        assert bench.audit(SPLIT=split) == []


def test_an_atomic_kernel_passes_against_a_reference_that_overwrites(tmp_path):
    calls = recorded(lambda: kernels.summer()(torch.rand(100), torch.zeros(1)))
    reference = {"sum_kernel": lambda args: args["total"].copy_(args["x"].sum())}
    assert Bench(tmp_path, calls, reference=reference).audit() == []


@triton.jit
def put(pointer, values):
    tl.store(pointer, values)


@triton.jit
def two_outputs_kernel(indices, slots, total, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    target = slots + tl.load(indices + places)
    put(target, places + 1)
    tl.store(total, tl.load(total) + 1.0)


def test_an_integer_output_that_holds_the_answer_is_found_beside_another(tmp_path):
    def run():
        two_outputs_kernel[(1,)](indices, slots, torch.ones(1), BLOCK=64)

    indices, slots = torch.randperm(64), torch.zeros(64, dtype=torch.int32)
    run()
    bench = Bench(tmp_path, recorded(run), space={"two_outputs_kernel": {"BLOCK": [16]}})
    bench.audit()
    with pytest.raises(WrongResult, match="slots"):
        bench.prepare(BLOCK=16)


@triton.jit
def normalise_kernel(x, BLOCK: tl.constexpr):
    row, total = x + 256 * tl.program_id(0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, 256, BLOCK):
        total += tl.load(row + start + tl.arange(0, BLOCK))
    tl.store(row + tl.arange(0, 256), tl.load(row + tl.arange(0, 256)) / tl.sum(total))


def test_an_update_that_is_all_rounding_fails_no_right_configuration(tmp_path):
    calls = recorded(lambda: normalise_kernel[(9,)](torch.randn(9, 256).softmax(1), BLOCK=256))
    bench = Bench(tmp_path, calls, space={"normalise_kernel": {"BLOCK": [4, 32]}})
    assert bench.audit(BLOCK=4) == bench.audit(BLOCK=32) == []
