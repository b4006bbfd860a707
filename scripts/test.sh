#!/usr/bin/env bash
# Runs the tests. CONTRIBUTING.md has a map of them.
#   (no option)    Installs whatever the quick suites need, and runs them.
#   --slow         The same for the slow suites. Those that read the public measurements look in $TUNEFLEET_DATA.
#   --no-servers   Runs the quick Rust tests that need no server. It installs nothing, so it needs no sudo.
set -euo pipefail
cd "$(dirname "$0")/.."
case "$*" in
  "" | --slow | --no-servers) ;;
  *) echo "usage: scripts/test.sh [--slow | --no-servers]" >&2; exit 2 ;;
esac

if [ "$*" = --no-servers ]; then
  # Every suite but `fleet`, which is all servers, and `cuda`, which needs NVRTC. Elsewhere, a test that starts a
  # server has that server in its name.
  suites=$(cargo metadata --no-deps --format-version 1 | python3 -c '
import json, sys
targets = [target for package in json.load(sys.stdin)["packages"] for target in package["targets"]]
for name in sorted({target["name"] for target in targets if target["kind"] == ["test"]} - {"cuda", "fleet"}):
    print(f"--test={name}")')
  mapfile -t suites <<<"$suites"
  exec cargo test --workspace --locked --lib "${suites[@]}" -- --skip redis --skip rabbitmq
fi

scripts/install-test-tools.sh "$@"
export PATH=$PWD/.tools/venv/bin:$PATH

if [ $# = 0 ]; then
  cargo test --workspace --locked
  TUNEFLEET_BIN=${CARGO_TARGET_DIR:-$PWD/target}/debug/tunefleet pytest python
  pytest tests/deploy -m "not slow"
  exit
fi

cargo test --workspace --locked -- --ignored
# The wheel compiles for minutes, and the last two suites mostly wait for servers, so it gets the cores that they leave idle.
nice -n 19 pytest tests/deploy/test_release.py &
release=$!
status=0
TUNEFLEET_TEST_RABBITMQ=$PWD/.tools/servers/bin TUNEFLEET_TEST_REDIS=$PWD/.tools/servers/bin/valkey-server \
  cargo test --workspace --locked --test contracts --test fleet || status=1
pytest tests/deploy -m slow --ignore tests/deploy/test_release.py || status=1
wait "$release" || status=1
exit "$status"
