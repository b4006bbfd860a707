#!/usr/bin/env bash
# Checks the workspace with the oldest Rust that it claims to support: `rust-version` in Cargo.toml.
# That toolchain comes from conda-forge, and goes under .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
toolchain=$PWD/.tools/rust-$version

if [ ! -x "$toolchain/bin/cargo" ]; then
  command -v micromamba >/dev/null || { echo "This check needs micromamba on the PATH." >&2; exit 1; }
  micromamba create -y -q -p "$toolchain" -c conda-forge "rust=$version"
fi
"$toolchain/bin/rustc" --version
# With a target folder of its own, so that the two compilers do not replace each other's output.
RUSTC=$toolchain/bin/rustc CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=cc \
  "$toolchain/bin/cargo" check --workspace --locked --target-dir "${CARGO_TARGET_DIR:-target}/rust-$version"
