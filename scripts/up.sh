#!/usr/bin/env bash
# Sets up a virtual environment and runs `yielory up` with the same arguments.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
prepare
exec "$venv/bin/yielory" up "$@"
