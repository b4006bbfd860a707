"""What `apply` gives a shape that was not tuned, where a wider configuration is right only for some shapes."""

import json

import pytest
import torch
import triton
import triton.language as tl
import tunefleet.triton
from tunefleet import DispatchError

from .support import recorded


@triton.autotune([triton.Config({"BLOCK": block}) for block in (8, 16)], key=[])
@triton.jit
def unmasked_kernel(x, y, count, BLOCK: tl.constexpr):
    """Its callers pad to a multiple of 16."""
    for step in range(count // BLOCK):
        places = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + places, -tl.load(x + places))


def negate(count):
    x, y = torch.rand(count), torch.zeros(count)
    unmasked_kernel[(1,)](x, y, count)
    assert torch.equal(y, -x)
    return unmasked_kernel.best_config.kwargs["BLOCK"]


@pytest.fixture(scope="module")
def dispatch(tmp_path_factory):
    calls = recorded(lambda: [negate(1024), negate(3072)])
    space = {"unmasked_kernel": {"BLOCK": [512]}}
    return tunefleet.triton.tune(calls, work_dir=tmp_path_factory.mktemp("tuning"), space=space).dispatch


def test_a_wider_block_serves_only_multiples_of_what_divided_every_checked_size(dispatch):
    with tunefleet.triton.apply(dispatch):
        assert [negate(count) for count in (1024, 2048, 1536, 1040, 48)] == [512, 512, 16, 16, 16]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.pop("triton"), "names no Triton kernel"),
        (lambda file: file["triton"].update(version=2), "upgrade tunefleet"),
        (lambda file: next(iter(file["triton"]["kernels"].values())).update(configs=[]), "section is damaged"),
        (lambda file: file["triton"].update(kernels=3), "section is damaged"),
    ],
)
def test_a_damaged_file_is_refused_when_it_is_applied(dispatch, tmp_path, damage, cause):
    document = json.loads(dispatch.read_text())
    damage(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(DispatchError, match=f"bad.json: .*{cause}"):
        tunefleet.triton.apply(tmp_path / "bad.json")


@triton.jit
def partial_sum_kernel(x, sums, count, BLOCK: tl.constexpr):
    total = 0.0
    # A smaller block takes longer, so that the larger one wins.
    for _ in range(8192 // BLOCK // (BLOCK // 32)):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        total = tl.sum(tl.load(x + places, mask=places < count, other=0.0))
    tl.store(sums + tl.program_id(0), total)


def add_up(count):
    sums = torch.full([triton.cdiv(count, 128)], float("nan"))
    partial_sum_kernel[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](torch.ones(count), sums, count, BLOCK=128)
    return sums.sum().item()


def test_a_caller_that_sizes_a_buffer_by_its_own_block_keeps_that_block_beyond_it(tmp_path):
    space = {"partial_sum_kernel": [{"BLOCK": 512}]}
    result = tunefleet.triton.tune(recorded(lambda: add_up(100)), work_dir=tmp_path, space=space)
    assert result.status["tasks"][0]["best_config"]["BLOCK"] == 512
    with tunefleet.triton.apply(result.dispatch):
        assert [add_up(count) for count in (100, 90, 130, 400, 1000)] == [100, 90, 130, 400, 1000]
