#!/usr/bin/env bash
# Sourced by the checks beside it, which build in a scratch folder outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

export TILETUNE_DB=$scratch/default.db
if [[ -d $root/build/nvidia/cu13 ]]; then
  export CUDA_HOME=$root/build/nvidia/cu13
fi

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Runs a command, and shows its output, which is kept in ./log, only if it fails.
quietly() {
  "$@" >log 2>&1 || { cat log >&2 && fail "$*"; }
}

expect_in_log() {
  grep -q -- "$1" log || { cat log >&2 && fail "the output lacks '$1'"; }
}

# Runs the programs of projects/consumer, as built in the given folder, against the stub driver.
run_consumer() {
  quietly "$1/uses_c_api"
  LD_LIBRARY_PATH=$root/build/tests/stub_driver quietly "$1/uses_runtime" --launch-only
  LD_LIBRARY_PATH=$root/build/tests/stub_driver quietly "$1/uses_kernels" --launch-only
}
