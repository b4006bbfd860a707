"""A Triton kernel's benchmark as a task. It needs Triton, PyTorch and a GPU."""

from typing import no_type_check

import torch
import triton
import triton.language as tl
import tunefleet
from tunefleet.triton import drivers


# Triton reads a kernel's annotations as its own types, so a kernel is exempt from Python's.
@triton.jit
@no_type_check
def add_kernel(x, y, out, length, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < length
    tl.store(out + offsets, tl.load(x + offsets, mask=mask) + tl.load(y + offsets, mask=mask), mask=mask)


def build(BLOCK: int, WARPS: int, N: int) -> None:
    """Compiles with no GPU, into the cache where the launch looks. A type stands for an aligned tensor."""
    drivers.compile_for(tunefleet.stage().target)
    add_kernel.warmup(torch.float32, torch.float32, torch.float32, N, BLOCK=BLOCK, num_warps=WARPS, grid=(1,))


@tunefleet.task(
    parameters={"BLOCK": [2**power for power in range(6, 15)], "WARPS": [1, 2, 4, 8, 16]},
    sizes={"N": 1 << 24},
    constraints=["BLOCK >= 32 * WARPS"],
    default={"BLOCK": 1024, "WARPS": 4},
    compile=build,
    compile_target=drivers.describe_target,
)
def add(BLOCK: int, WARPS: int, N: int) -> float:
    x, y = torch.rand(N, device="cuda"), torch.rand(N, device="cuda")
    out = torch.full_like(x, float("nan"))

    def launch() -> None:
        add_kernel[(triton.cdiv(N, BLOCK),)](x, y, out, N, BLOCK=BLOCK, num_warps=WARPS)

    launch()
    torch.testing.assert_close(out, x + y)
    return float(triton.testing.do_bench(launch, warmup=5, rep=25, return_mode="median"))
