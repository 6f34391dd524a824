#!/bin/sh
# Usage: test_launcher.sh COTENANT_SIM
# shellcheck disable=SC2016 # the inner shells expand their own variables
set -u
sim=$1

fail() {
    echo "$*"
    exit 1
}

# exits STATUS ARGUMENTS...
exits() {
    expected=$1
    shift
    "$sim" "$@"
    status=$?
    [ "$status" = "$expected" ] || fail "cotenant-sim $*: status $status, not $expected"
}

exits 7 -- sh -c 'exit 7'
exits 7 --gpus 0 --link 2GB/s sh -c 'exit 7'
exits 137 -- sh -c 'kill -KILL $$'
exits 9 -- sh -c 'trap "exit 9" TERM; kill -TERM $PPID; sleep 30 & wait'
exits 126 -- /
exits 127 -- /no/such/program
exits 2
exits 0 --gpus 2 --memory 1G,64M --chips A,B -- "$sim" --lose 1
exits 2 --gpus 2 -- "$sim" --lose 2
for option in --gpus=17 --gpus=x --memory=512 --memory=1M --link=fast --driver=525 \
    --memory=1G,1G --memory=1,5G --chips=a --chips=A,B --lose=0; do
    exits 2 "$option" -- true
done

left=$("$sim" -- sh -c '(setsid sleep 600 >&- & echo $! "$COTENANT_RUNTIME_DIR")')
[ -n "$left" ] || fail "the command did not run"
[ ! -e "/proc/${left%% *}" ] || fail "a descendant was left running"
[ ! -e "$(dirname "${left#* }")" ] || fail "the folder was left"
