#!/usr/bin/env bash
# Checks a built tunefleet on a real GPU, within ten minutes and with no network or Rust. It needs python3, a driver,
# NVRTC and nvcc, and takes the whole of the first visible GPU. It ends with the table that docs/cuda.md holds.
# Its `triton` step runs where that python3 has PyTorch and Triton, and its `tvm` step where it has TVM.
#
# usage: scripts/gpu-check.sh [BINARY] [--small] [--steps STEP,...] [--keep FOLDER]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
exec python3 -B "$here/gpu_check/main.py" "$@"
