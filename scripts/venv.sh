#!/bin/sh
# Makes .venv with the Python in .python-version, whichever one `python3` is. PYTHON names another.
set -eu
wanted=$(cat .python-version)

# Each is run, since a version manager's shim can exist and still not work.
suits() {
  "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$wanted')" 2>/dev/null
}

suits .venv/bin/python && .venv/bin/python -m pip --version >/dev/null 2>&1 && exit
for python in ${PYTHON:+"$PYTHON"} "python$wanted" python3; do
  suits "$python" && "$python" -m venv --clear .venv >/dev/null 2>&1 && exit
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$PATH:$scratch/bin
# From another folder, as a version manager would look for the missing Python in this one.
command -v uv >/dev/null ||
  (cd "$scratch" && python3 -m pip install --quiet --target . uv) >/dev/null 2>&1 || true
uv venv --quiet --clear --seed --python "$wanted" .venv 2>/dev/null && exit

echo "tuner needs Python $wanted: install it from python.org or with 'uv python install $wanted', then run make again." >&2
exit 1
