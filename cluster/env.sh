# Sourced by ~/.bashrc on every node, and so by `ray up`, `ray exec` and `ray attach`.
export PATH=~/.tuner-cluster/bin:$PATH
export RAY_AUTH_MODE=token

# Even with usage statistics off, a head reports once that they are off, unless it has no address.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=

# `ray start` writes this file and `ray stop` removes it. In between, searches join the cluster.
if [ -e "${RAY_TMPDIR:-${TMPDIR:-/tmp}}/ray/ray_current_cluster" ]; then
  export RAY_ADDRESS=auto
fi
