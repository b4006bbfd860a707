#!/usr/bin/env bash
# Installs what the tests need and this machine lacks. With --slow, also what the slow suites need.
# System packages come from apt; everything else goes under .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools

apt_install() {
  local missing=() package as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so install your system's versions of: ${missing[*]}" >&2
    return 0
  fi
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# conda_install FOLDER PROGRAM PACKAGE...: installs the packages unless the program is already there.
conda_install() {
  [ ! -x "$tools/$1/bin/$2" ] || return 0
  command -v micromamba >/dev/null || { echo "The slow suites need micromamba on the PATH." >&2; exit 1; }
  micromamba create -y -q -p "$tools/$1" -c conda-forge "${@:3}"
}

apt_install build-essential openssl prometheus python3 python3-venv rabbitmq-server redis-server
[ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
"$tools/venv/bin/pip" install -q -r scripts/requirements.txt
scripts/install-cuda-compilers.sh

if [ "${1:-}" = --slow ]; then
  apt_install chromium
  conda_install servers valkey-server 'rabbitmq-server>=4' valkey-server
  # Apart from the linters, which must pass where TVM is missing.
  [ -x "$tools/tvm/bin/pip" ] || python3 -m venv "$tools/tvm"
  "$tools/tvm/bin/pip" install -q './python[tvm-cuda,tvm-nvptx]' onnx==1.24.0 onnxruntime==1.32.0 huggingface_hub pytest
  [ -x "$tools/kernel-tuner/bin/pip" ] || python3 -m venv "$tools/kernel-tuner"
  "$tools/kernel-tuner/bin/pip" install -q kernel_tuner==1.5.0
  # PyPI's PyTorch does not import without its CUDA wheels.
  conda_install triton python python=3.12 pip 'pytorch-cpu=2.13'
  "$tools/triton/bin/pip" install -q --root-user-action=ignore triton==3.9.0 pytest
  conda_install kubernetes kube-apiserver etcd kubernetes-helm kubernetes-server
  conda_install helm-3 helm 'kubernetes-helm=3'
  # Programs that run on glibc 2.17, and that library itself.
  CONDA_OVERRIDE_GLIBC=2.17 conda_install old-linux python sysroot_linux-64=2.17 python=3.10 pip gcc=13 gxx=13 bash coreutils
  conda_install node coredns coredns kubernetes-client
  apt_install containernetworking-plugins debootstrap iproute2 iptables
  # A Docker engine brings its own, which Debian's package would replace.
  command -v containerd >/dev/null || apt_install containerd
fi
