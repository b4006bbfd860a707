"""Records a small model, tunes its kernels, and runs it at a length that was not tuned.

It needs PyTorch, Triton and a GPU. With TRITON_INTERPRET=1 it runs on the CPU, where the times mean nothing.
"""

import argparse

import tunefleet.triton
from layers import Model

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trials", type=int, default=500)
parser.add_argument("--work-dir", default="tuning")
options = parser.parse_args()
model = Model()

with tunefleet.triton.record() as calls:
    for length in model.lengths:
        model(model.tokens(length))
print(calls)

result = tunefleet.triton.tune(calls, trials=options.trials, work_dir=options.work_dir)

tunefleet.triton.apply(result.dispatch)
tokens = model.tokens(model.lengths[-1] + 13)
got, wanted = model(tokens).float(), model.in_pytorch(tokens)
error = float((got - wanted).norm() / wanted.norm())
print(f"At {len(tokens)} tokens, the relative error against PyTorch is {error:.2g}")
assert error < 0.01
