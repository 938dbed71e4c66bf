#!/usr/bin/env bash
# Installs the project on a node, at its tested versions. `ray up` runs this on every node.
set -euo pipefail
cd ~/.tuner-cluster

PYTHON=3.14.8  # Ray refuses a node whose Python differs from the head's, even in the last number

# uv fetches that Python if the node lacks it. It also installs in parallel, which counts on a spot
# worker: torch with its CUDA libraries is several gigabytes.
python3 -m pip install --quiet --upgrade --target uv --constraint constraints.txt uv
uv/bin/uv venv --quiet --allow-existing --python "$PYTHON" .venv
uv/bin/uv pip install --quiet --python .venv --compile-bytecode \
  --constraints constraints.txt --build-constraints constraints.txt --editable '.[cluster]'

# Only these go on the PATH, so that the account keeps its own `python`.
mkdir -p bin
ln -sf "$PWD"/.venv/bin/{tuner,ray,mlflow} bin/

line='source ~/.tuner-cluster/cluster/env.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
