#!/usr/bin/env bash
# Builds the wheel, the source distribution, an archive of the program, and the chart, with their checksums.
#   scripts/build-release.sh [FOLDER]     FOLDER is dist/ by default.
# TUNEFLEET_PROFILE=dev builds faster, and gives a slower program.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ $# -gt 1 ] || [[ ${1:-} = -* ]]; then
  echo "usage: scripts/build-release.sh [FOLDER]" >&2
  exit 2
fi
output=$(realpath -m -- "${1:-$root/dist}")
cd "$root"

tools=${TUNEFLEET_TOOLS:-$root/.tools}
[ -x "$tools/release/bin/pip" ] || python3 -m venv "$tools/release"
"$tools/release/bin/pip" install -q --disable-pip-version-check maturin==1.17.1 ziglang==0.17.1
export PATH=$tools/release/bin:$PATH:$tools/helm/bin
if ! command -v helm >/dev/null; then
  command -v micromamba >/dev/null || { echo "The chart needs helm, or micromamba to fetch it, on the PATH." >&2; exit 1; }
  micromamba create -y -q -p "$tools/helm" -c conda-forge kubernetes-helm
fi
scripts/sync_version.py --check

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
built=$work/built

# Zig links against glibc 2.17, the oldest that Rust supports, whichever this machine has. A static program would run
# anywhere, but could not load NVIDIA's libraries.
maturin build --profile "${TUNEFLEET_PROFILE:-release}" --zig --compatibility manylinux2014 --out "$built"
maturin sdist --out "$built"
helm package charts/tunefleet --destination "$built"

# The archive holds the wheel's own program, so what is true of one is true of the other.
python3 -m zipfile --extract "$built"/*.whl "$work/wheel"
name=$(basename "$work"/wheel/*.data .data)-linux-$(uname -m)
install -D -m 755 "$work"/wheel/*.data/scripts/tunefleet "$work/$name/tunefleet"
tar --create --gzip --owner 0 --group 0 --numeric-owner --file "$built/$name.tar.gz" --directory "$work" "$name"

(cd "$built" && sha256sum tunefleet-* >SHA256SUMS)
mkdir -p "$output"
cp "$built"/* "$output"
echo "In $output:"
ls -1 "$built"
