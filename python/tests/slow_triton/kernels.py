"""Small kernels as users write them. `FAULT` selects a way to be wrong."""

import torch
import triton
import triton.language as tl

NONE, SKIPS, LOSES_SIGN, OVERRUNS, SPOILS_INPUT, SKIPS_ZEROS, OFF_BY_A_HUNDREDTH = range(7)


@triton.jit
def double_kernel(x, y, count, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = places < count
    values = tl.load(x + places, mask=mask)
    if FAULT == 1:
        mask = mask & (places % 2 == 0)
    if FAULT == 2:
        values = tl.abs(values)
    if FAULT == 3:
        mask = places <= count
    if FAULT == 4:
        tl.store(x + places, values + 1, mask=mask)
    if FAULT == 5:
        mask = mask & (values != 0)
    if FAULT == 6:
        values = values * 1.01
    tl.store(y + places, 2 * values, mask=mask)


def doubler(*faults, **autotune):
    """A new autotuned kernel, whose own configurations have these faults."""
    configs = [triton.Config({"BLOCK": 32 << place, "FAULT": fault}) for place, fault in enumerate(faults)]
    kernel = triton.autotune(configs=configs, key=["count"], **autotune)(double_kernel)

    def double(x, y=None):
        y = torch.empty_like(x) if y is None else y
        kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel())
        return y

    double.kernel = kernel
    return double


def plain_double(x, y=None, block=32):
    y = torch.empty_like(x) if y is None else y
    double_kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x), block, NONE)
    return y


@triton.jit
def sum_kernel(x, total, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + places, mask=places < count, other=0.0)))


def summer(hook=None, **autotune):
    configs = [triton.Config({"BLOCK": block}, pre_hook=hook) for block in (16, 64)]
    kernel = triton.autotune(configs=configs, key=["count"], **autotune)(sum_kernel)

    def add_up(x, total):
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, total, len(x))
        return total

    return add_up


@triton.jit
def gather_kernel(x, indices, y, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = places < count
    tl.store(y + places, tl.load(x + tl.load(indices + places, mask=mask), mask=mask), mask=mask)


def gather(x, indices):
    y = x.new_empty(len(indices))
    gather_kernel[lambda meta: (triton.cdiv(len(y), meta["BLOCK"]),)](x, indices, y, len(y), BLOCK=1024)
    return y
