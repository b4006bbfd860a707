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
    calls = recorded(lambda: [negate(1024), negate(2048)])
    space = {"unmasked_kernel": {"BLOCK": [512]}}
    return tunefleet.triton.tune(calls, work_dir=tmp_path_factory.mktemp("tuning"), space=space).dispatch


def test_a_wider_block_serves_only_shapes_that_it_divides_as_it_did_those_checked(dispatch):
    with tunefleet.triton.apply(dispatch):
        assert [negate(count) for count in (1024, 1536, 1040, 48)] == [512, 512, 16, 16]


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
