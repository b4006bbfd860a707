#!/usr/bin/env bash
# Installs NVRTC 12 and 13 and nvcc 13, with the CUDA headers, under .tools/ for the tests. They need no driver or GPU.
set -euo pipefail

tools="${TUNEFLEET_TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/.tools}"

install() {
    local folder="$tools/$1"
    shift
    if [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ]; then
        rm -rf "$folder"
        python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
            --no-deps --no-compile --only-binary :all: --target "$folder" "$@"
        echo "$*" >"$folder/installed"
    fi
    echo "${1%%==*} is in $folder"
}

install nvrtc-12 nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-cccl-cu12==12.9.27
install nvrtc-13 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88
install nvcc-13 nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
    nvidia-cuda-crt==13.0.88
