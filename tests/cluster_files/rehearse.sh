#!/usr/bin/env bash
# rehearse.sh FOLDER: a real `ray up`, search and `ray down` of cluster-local.yaml on one machine.
#
# A head (127.0.0.2) and a worker (127.0.0.3) each get an sshd, a home, a /tmp and a process table,
# in a network namespace that has only loopback. They install from wheels downloaded into FOLDER.
# Needs root, `make install` with the Python that cluster/setup.sh names, sshd, rsync, ip and curl.
set -euo pipefail
script=$(realpath "$0")
checkout=${script%/tests/*}
bin=$checkout/.venv/bin
declare -A ADDRESS=([head]=127.0.0.2 [worker]=127.0.0.3)

prepare() {
  local folder
  folder=$(realpath -m "$1")
  mkdir -p "$folder"
  if [ -n "$(ls -A "$folder")" ] && [ ! -d "$folder/wheels" ]; then
    echo "$folder is in use. Name a new folder, or that of an earlier rehearsal." >&2
    exit 2
  fi
  mkdir -p "$folder/wheels"
  if ! cmp -s "$checkout/constraints.txt" "$folder/wheels/constraints.txt"; then
    "$bin/python" -m pip download --quiet --dest "$folder/wheels" \
      --constraint "$checkout/constraints.txt" "$checkout[cluster]" uv hatchling editables
    cp "$checkout/constraints.txt" "$folder/wheels"
  fi
  rm -rf "$folder"/{laptop,head,worker}
  exec env -i PATH="$bin:/usr/sbin:/usr/bin:/sbin:/bin" \
    unshare --net --mount --pid --fork --kill-child --mount-proc bash "$script" --laptop "$folder"
}

# An account whose home is /mnt/NAME, with a /tmp of its own and no telemetry or cloud probes.
move_in() {
  export HOME=/mnt/$1
  mkdir -p "$HOME"/{tmp,.ssh}
  { echo "rehearsal:*:0:0::$HOME:/bin/bash"; cat /etc/passwd; } >"$HOME/passwd"
  mount --bind "$HOME/passwd" /etc/passwd
  mount --bind "$HOME/tmp" /tmp
  echo '{}' >"$HOME/ray_bootstrap_config.yaml"
  cat >"$HOME/.bashrc" <<END
export RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
export DO_NOT_TRACK=1 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 PYTHONPYCACHEPREFIX=/mnt/cache/python
END
}

node() {
  move_in "$1"
  cp /mnt/laptop/.ssh/tuner-cluster.pub ~/.ssh/authorized_keys
  ssh-keygen -q -t ed25519 -N '' -f ~/host_key
  cat >>~/.bashrc <<END
export PATH=$(dirname "$(realpath "$bin/python")"):\$PATH
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/mnt/wheels UV_CONFIG_FILE=~/uv.toml
export RAY_OVERRIDE_RESOURCES='{"CPU": 1}'
END
  # RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 keeps Ray from looking for a route to the outside, but also
  # makes `ray start` refuse to join a head. This lifts the refusal alone.
  [ "$1" = head ] || cat >>~/.bashrc <<END
ray() {
  ~/.tuner-cluster/.venv/bin/python -c '
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: "${ADDRESS[$1]}"
main()' "\$@"
}
END
  printf '%s\n' 'offline = true' 'cache-dir = "/mnt/cache/uv"' '[pip]' 'no-index = true' \
    'find-links = ["/mnt/wheels"]' >~/uv.toml
  for other in laptop head worker; do
    [ $other = "$1" ] || mount -t tmpfs hidden /mnt/$other
  done
  mount -t tmpfs run /run
  mkdir /run/sshd
  /usr/sbin/sshd -D -E ~/sshd.log -f /dev/null -h ~/host_key -o ListenAddress="${ADDRESS[$1]}" \
    -o PasswordAuthentication=no -o StrictModes=no &
  wait  # as process 1, this shell reaps what Ray leaves
}

step() { echo "== ${SECONDS}s: $*"; }

eventually() {
  local deadline=$((SECONDS + 300))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "Gave up on: $*" >&2; exit 1; }
    sleep 2
  done
}

on_head() { ray exec ~/cluster.yaml "$1" </dev/null; }
answers() { [ "$(curl -s -o /dev/null -w '%{http_code}' "${@:2}")" = "$1" ]; }
listed() { curl -s -H "$token" "http://127.0.0.1:8266/api/v0/$1"; }
both_alive() { [ "$(listed nodes | grep -o '"ALIVE"' | wc -l)" = 2 ]; }
ray_is_gone() { ! grep -qsxE 'raylet|gcs_server' /proc/[0-9]*/comm; }

laptop() {
  trap 'exit 130' INT TERM  # process 1 ignores a signal that it does not trap
  trap 'echo "Failed at line $LINENO: $BASH_COMMAND" >&2' ERR
  ip link set lo up
  mount --bind "$1" /mnt
  mkdir -p /mnt/{laptop/.ssh,head,worker}
  ssh-keygen -q -t ed25519 -N '' -f /mnt/laptop/.ssh/tuner-cluster
  move_in laptop
  source ~/.bashrc
  for name in head worker; do
    unshare --mount --pid --fork --kill-child --mount-proc bash "$script" --node $name &
  done
  cd "$checkout"
  sed -e "s/head_ip: .*/head_ip: ${ADDRESS[head]}/" -e 's/ssh_user: .*/ssh_user: rehearsal/' \
    -e "s/worker_ips: .*/worker_ips: [${ADDRESS[worker]}]/" cluster-local.yaml >~/cluster.yaml

  step up
  ray up --yes ~/cluster.yaml </dev/null

  step 'the dashboard wants the token, and is not on the address of the head'
  ray dashboard ~/cluster.yaml --port 8266 </dev/null &
  eventually answers 401 http://127.0.0.1:8266/api/v0/nodes
  answers 000 "http://${ADDRESS[head]}:8265"
  token="Authorization: Bearer $(ray get-auth-token)"

  step 'the head sets up the worker'
  eventually both_alive

  step search
  cd ~
  tuner data demo:3000 --out split >/dev/null
  ray rsync-up ~/cluster.yaml split/ split/
  on_head 'tuner search --data split --models itemknn --trials 12 --out runs/first'
  [ "$(listed actors | grep -oE '"node_id": "\w+"' | sort -u | wc -l)" = 2 ]
  # Only a trial makes the worker compile kernels.
  [ -n "$(find /mnt/worker/.tuner-cluster/models -name '*.nbi')" ]

  step 'MLflow on the head'
  on_head 'mlflow ui --workers 1' >mlflow.log 2>&1 &
  # `ray exec --port-forward 5000` takes the same port at both ends, and here they share a loopback.
  ray dashboard ~/cluster.yaml --port 5001 --remote-port 5000 </dev/null &
  eventually answers 200 http://127.0.0.1:5001/health

  step fetch
  ray rsync-down ~/cluster.yaml runs/ runs/
  tuner mirror runs/first
  python - <<'END'
import csv, mlflow
trials = {row["trial"] for row in csv.DictReader(open("runs/first/points.csv"))}
runs = mlflow.search_runs(search_all_experiments=True)
assert len(trials) == runs["tags.status"].count() == 12, (trials, runs)
END

  step down
  ray down --yes ~/cluster.yaml </dev/null
  eventually ray_is_gone
  step passed
}

case ${1:?Name a folder for the wheels and the homes of the nodes} in
  --laptop) laptop "$2" ;;
  --node) node "$2" ;;
  *) prepare "$1" ;;
esac
