#!/usr/bin/env bash
# Runs every fuzzer from its seeds. Usage: fuzz.sh BUILD_FOLDER SECONDS_EACH JOBS
# What they find stays in the build folder: a corpus for the next run, and any failing input.
set -euo pipefail
cd "$(dirname "$0")/.."

# fuzz BUILD_FOLDER SECONDS NAME
fuzz() {
    local work=$1/findings/$3
    mkdir -p "$work/corpus"
    if "$1/tests/fuzz_$3" -seed="${FUZZ_SEED:-1}" -max_total_time="$2" -timeout=20 -max_len=5000 \
        -artifact_prefix="$work/" "$work/corpus" "tests/fuzz/seeds/$3" >"$work/log" 2>&1; then
        echo "fuzz $3: $(grep '^Done' "$work/log")"
    else
        grep -v '^#[0-9]' "$work/log"
        echo "fuzz $3: failed; to repeat it, give $1/tests/fuzz_$3 the input named above"
        return 1
    fi
}
export -f fuzz

basename -a "$1"/tests/fuzz_* | sed 's/^fuzz_//' |
    xargs -n 1 -P "$3" bash -c 'fuzz "$@"' fuzz "$1" "$2"
