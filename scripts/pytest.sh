#!/usr/bin/env bash
# Runs the pinned pytest on the user's own python3, in which the GPU tests find PyTorch and JAX.
# Until the pinned one is installed, that Python's own pytest will do, so no network is needed.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -e build/venv/test.txt ]] || ! python3 -c 'import pytest' 2>/dev/null; then
    scripts/install-python-tools.sh test
    tools=$(build/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    export PYTHONPATH=$tools${PYTHONPATH:+:$PYTHONPATH}
fi
exec python3 -m pytest "$@"
