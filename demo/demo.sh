#!/usr/bin/env bash
# Shows two programs that do not fit on a GPU together: they fail without cotenant and finish with
# it. Exits with 1 if either does not happen.
set -euo pipefail

self=$(readlink -f "$0")
bin=$(dirname "$self")
job=$bin/../lib/cotenant/demo-job
names=(alpha beta)
out_of_memory=3
pids=()

fail() {
    echo "The demo failed: $*" >&2
    exit 1
}

case ${1-} in
'')
    if ! card=$("$job" 2>/dev/null); then
        echo "No usable GPU was found, so the demo runs on a simulated GPU of 512 MiB."
        exec "$bin/cotenant-sim" --memory 512M -- "$self" --simulated
    fi
    if [[ ${card,,} == *simulated* ]]; then
        echo "The demo runs on a simulated GPU."
    else
        echo "The demo runs on a real GPU."
    fi
    ;;
--simulated)
    card=$("$job") || fail "the simulated GPU does not work: $card"
    ;;
*)
    echo "usage: cotenant-demo" >&2
    exit 2
    ;;
esac

# A daemon of its own, so that the demo neither disturbs another nor leaves one behind.
folder=$(mktemp -d)
export COTENANT_RUNTIME_DIR=$folder/run

clean_up() {
    local daemon
    for pid in $(jobs -pr); do
        kill "$pid" 2>/dev/null || true
    done
    daemon=$("$bin/cotenant" status --json 2>/dev/null |
        sed -n 's/.*"daemon_pid": \([0-9][0-9]*\).*/\1/p') || true
    [[ -z $daemon ]] || kill "$daemon" || true
    rm -rf "$folder"
}
trap clean_up EXIT

# start_both [PREFIX...]: the jobs stop at each stage until they are let past it.
start_both() {
    stages=$(mktemp -d "$folder/stages.XXXXXX")
    for i in "${!names[@]}"; do
        COTENANT_NAME=${names[i]} "$@" "$job" "${names[i]}" "$bytes" "$stages" &
        pids[i]=$!
    done
}

await_stage() {
    local deadline=$((SECONDS + 300))
    for i in "${!names[@]}"; do
        until [[ -e $stages/$1.${names[i]} ]]; do
            kill -0 "${pids[i]}" 2>/dev/null || fail "${names[i]} ended early"
            ((SECONDS < deadline)) || fail "${names[i]} did not get its $1 part in time"
            sleep 0.05
        done
    done
}

take_memory() {
    await_stage first
    touch "$stages/first"
    await_stage second
}

# finish_both EXPECTED_STATUS
finish_both() {
    local status
    touch "$stages/second"
    for i in "${!names[@]}"; do
        status=0
        wait "${pids[i]}" || status=$?
        ((status == $1)) || fail "${names[i]} ended with status $status, not $1"
    done
}

free=${card%% *}
bytes=$((free * 60 / 100))
echo "${card#* } has $((free >> 20)) MiB free." \
    "Two programs need 60% of that each: $((bytes >> 20)) MiB."

printf '\nWithout cotenant, each gets a first part of its memory and then asks for the rest:\n'
start_both
take_memory
finish_both "$out_of_memory"

printf '\nWith "cotenant run" before each, both get all of it:\n\n'
start_both "$bin/cotenant" run --
take_memory
echo '$ cotenant status'
"$bin/cotenant" status
printf '\nNow they work, taking turns:\n'
finish_both 0

printf '\nBoth ran out of memory without cotenant, and both finished with it.\n'
