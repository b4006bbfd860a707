import collections
import enum
import functools
import sys
import threading

import pytest
import torch
import triton
import triton.language as tl
import tunefleet.triton
from tunefleet import TunefleetError, WrongResult
from tunefleet.triton import Recording
from tunefleet.triton.decoding import NotRecorded, decode
from tunefleet.triton.encoding import encode

from . import kernels
from .support import Bench, load, recorded, write


def test_equal_launches_are_counted_and_nothing_is_benchmarked(benchmarks):
    double, x = kernels.doubler(0, 0, 0), torch.rand(100)
    with tunefleet.triton.record() as calls:
        for _ in range(3):
            assert torch.equal(double(x.clone()), 2 * x)
        double(torch.rand(200))
        thread = threading.Thread(target=double, args=[x])
        thread.start()
        thread.join()
        double(torch.rand(0))
    assert [(launch.sizes["count"], launch.count, launch.grid) for launch in calls] == [(100, 4, [4]), (200, 1, [7])]
    assert not benchmarks
    double(x)
    assert len(benchmarks) == 3, "Triton's own behaviour is back after the block"


def test_types_strides_alignment_and_aliasing_make_launches_distinct():
    x = torch.rand(200)

    def run():
        kernels.plain_double(x[:64])
        kernels.plain_double(x[64:128])
        kernels.plain_double(x[:64].half())
        kernels.plain_double(x[1:65])
        kernels.plain_double(x[:128:2], torch.empty(64))
        kernels.plain_double(x[:64], x[:64])
        kernels.plain_double(x[:64], x[32:96])

    calls = recorded(run)
    assert [launch.count for launch in calls] == [2, 1, 1, 1, 1, 1]
    assert [buffer["bytes"] for buffer in calls.launches[-1].buffers] == [4 * 96]


@triton.jit
def noise_kernel(y, scale, seed):
    tl.store(y + tl.arange(0, 8), scale * tl.rand(seed, tl.arange(0, 8)))


def test_a_seed_or_a_learning_rate_makes_no_new_launch():
    calls = recorded(lambda: [noise_kernel[(1,)](torch.empty(8), 0.1 * step, 1000 + step) for step in range(9)])
    assert [launch.count for launch in calls] == [1, 8], "only a float that is zero counts as different"


def test_real_tensors_are_kept_and_larger_ones_are_sampled_with_a_note(tmp_path):
    x, indices = torch.rand(70_000), torch.randperm(70_000)
    calls = recorded(lambda: kernels.gather(x, indices))
    assert indices.numpy().tobytes() in calls.contents.values() and not calls.notes

    floats_sampled = recorded(lambda: kernels.gather(x, indices), max_total_bytes=0)
    assert [buffer["is_sample"] for buffer in floats_sampled.launches[0].buffers] == [True, False, True]
    all_sampled = recorded(lambda: kernels.gather(x, indices), max_tensor_bytes=1000)
    assert any("`indices`" in note and "order of indices" in note for note in all_sampled.notes)
    Bench(tmp_path, all_sampled).prepare(BLOCK=4096)


def test_a_recording_is_saved_whole_and_a_damaged_one_is_refused(tmp_path):
    calls, path = recorded(lambda: kernels.doubler(0, 0)(torch.rand(50))), tmp_path / "new" / "calls.zip"
    calls.save(path)
    assert Recording.load(path) == calls
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(TunefleetError, match="calls.zip is not a recording, or is damaged"):
        Recording.load(path)


@triton.jit
def indirect_kernel(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 1.0)


def test_a_launch_that_cannot_be_recorded_still_runs_and_is_named():
    y = torch.zeros(1)
    calls = recorded(lambda: indirect_kernel[(1,)](torch.tensor([y.data_ptr()])))
    assert y.item() == 1 and not calls and "holds addresses" in calls.untunable["indirect_kernel"]


def test_reset_to_zero_acts_on_the_first_launch_of_a_key_as_in_triton():
    def totals():
        add_up = kernels.summer(reset_to_zero=["total"])
        return [add_up(torch.ones(40), torch.ones(1)).item() for _ in range(2)]

    with tunefleet.triton.record():
        while_recording = totals()
    assert while_recording == totals() == [40, 41]


def test_a_package_with_relative_imports_is_tuned_where_it_is_not_installed(tmp_path, monkeypatch):
    write(tmp_path / "shop" / "__init__.py", "from .ops.scale import scale")
    write(tmp_path / "shop" / "ops" / "__init__.py", "")
    write(
        tmp_path / "shop" / "helpers.py",
        """
        FACTOR = tl.constexpr(3)
        @triton.jit
        def times(x, by: tl.constexpr = FACTOR):
            return x * by
        def is_even(args):
            return args["count"] % args["BLOCK"] == 0
        """,
    )
    write(
        tmp_path / "shop" / "ops" / "scale.py",
        """
        from .. import helpers
        from ..helpers import is_even
        @triton.autotune([triton.Config({"BLOCK": 16, "TYPE": kind}) for kind in (tl.float32, tl.int8)], ["count"])
        @triton.heuristics({"EVEN": is_even})
        @triton.jit
        def scale_kernel(x, count, BLOCK: tl.constexpr, TYPE: tl.constexpr, EVEN: tl.constexpr):
            places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            mask = None if EVEN else places < count
            tl.store(x + places, helpers.times(tl.load(x + places, mask=mask)).to(TYPE), mask=mask)
        def scale(x):
            scale_kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x))
        """,
    )
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        calls = recorded(lambda: __import__("shop").scale(torch.rand(48)))
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]
    bench = Bench(tmp_path, calls)
    bench.audit(BLOCK=32)
    with pytest.raises(WrongResult):
        bench.prepare(TYPE="int8")


def test_comments_keep_a_kernels_fingerprint_and_edits_change_it(tmp_path):
    source = """
        STEP = tl.constexpr(1)
        @triton.jit
        def helper(x):
            return x + STEP
        @triton.jit
        def kernel(y):
            tl.store(y, helper(tl.load(y)))
        """
    edits = [("", ""), ("kernel(y):", 'kernel(y):\n            "Said."  # why'), ("(1)", "(2)"), ("x + S", "x - S")]
    prints = []
    for number, (old, new) in enumerate(edits):
        module = load(write(tmp_path / f"k{number}.py", source.replace(old, new)))
        prints += recorded(functools.partial(module.kernel[(1,)], torch.ones(1))).kernels
    assert prints[0] == prints[1] and len(set(prints)) == 3


class Layer:
    def __init__(self):
        self.rows, self.weights, self.lock = 70, torch.rand(3, 500), threading.Lock()

    def blocks(self, size):
        return -(-self.rows // size)

    def __call__(self, meta):
        return (self.blocks(meta["B"]),)

    def grid(self):
        return lambda meta: (self.blocks(meta["B"]), self.weights.shape[1])


def test_grids_are_carried_over_however_they_are_written():
    x, n = torch.rand(3, 100), 100
    Tile, Mode = collections.namedtuple("Tile", "rows"), enum.IntEnum("Mode", "ONE TWO")
    tile, mode, halve = Tile(8), Mode.TWO, functools.lru_cache(lambda size: size // 2)

    def with_statements(meta, extra=n * 2):
        blocks = [triton.cdiv(size, meta["B"]) for size in x.shape]
        return (min(blocks), extra) if x.dtype == torch.float32 else ()

    grids = [lambda meta: (n + meta["B"],), lambda meta: (n - meta["B"],), lambda meta, n=7: (n, x.numel())]
    grids += [with_statements, Layer(), Layer().grid(), functools.partial(with_statements, extra=3)]
    grids += [lambda meta: (tile.rows, halve(meta["B"]), mode == Mode.TWO)]
    for grid in grids:
        assert decode(encode(grid))({"B": 16}) == grid({"B": 16})
    assert len(str(encode(Layer().grid()))) < 2000, "the layer's weights stay behind"


def test_a_value_that_cannot_be_kept_fails_only_where_it_is_used():
    lock = threading.Lock()
    function = decode(encode(lambda is_used: lock[0] if is_used else 1))
    assert function(False) == 1
    with pytest.raises(NotRecorded, match="a lock"):
        function(True)
