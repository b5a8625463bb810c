# Sourced by up.sh and test.sh. `prepare EXTRAS` makes .venv and installs the project into it,
# again only when pyproject.toml has changed.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

find_python() {
    local candidate
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Yielory needs Python 3.11 or later. Install it, or name it in the variable PYTHON." >&2
    return 1
}

prepare() {
    local extras="${1:-}" python
    local stamp="$venv/installed-${extras:-base}"
    local wanted="$root $(cksum < "$root/pyproject.toml")"
    if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    echo "Setting up $venv, which takes a minute the first time..." >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python="$(find_python)"
        "$python" -m venv --clear "$venv" >&2
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --editable "$root${extras:+[$extras]}" >&2
    echo "$wanted" > "$stamp"
}
