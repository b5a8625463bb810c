#!/usr/bin/env bash
# Sets up a virtual environment and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
prepare test
cd "$root"
# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE each would compile anew.
"$venv/bin/python" -m compileall -q cia islands kernels protocol scripts src
exec "$venv/bin/pytest" --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
