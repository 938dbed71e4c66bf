#!/usr/bin/env bash
# rehearse_jobs.sh slurm|ray-job: the guide's recipe for either, for real, on one machine.
#
# It runs in namespaces of its own: only loopback, a new /run, and no process outlives it.
# Needs root, ip, and tuner and ray on the PATH; `slurm` needs slurmctld, slurmd and munge, and
# `ray-job` the extra `cluster`.
set -euo pipefail
script=$(realpath "$0")
checkout=${script%/tests/*}

eventually() {
  local deadline=$((SECONDS + 240))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "Gave up on: $*" >&2; tail -n 60 job.log >&2; exit 1; }
    sleep 1
  done
}

# A model that fails unless it runs in the cluster, and notes on which node.
plug_in() {
  cat >placed.py <<END
import pathlib, time, typing, ray
from tuner_models.base import Range
from tuner_models.classic.popularity import Popularity

class Placed(Popularity):
    x: typing.Annotated[float, Range(0.0, 1.0)] = 0.5

    def fit(self, train, ctx):
        pathlib.Path("$PWD", "node-" + ray.get_runtime_context().get_node_id()).touch()
        time.sleep(1)
        yield from super().fit(train, ctx)
END
}
nodes_used() { [ "$(find . -name 'node-*' | wc -l)" = "$1" ]; }
queue_is_empty() { [ -z "$(squeue --noheader)" ]; }
ray_is_gone() { ! grep -qsxE 'raylet|gcs_server' /proc/[0-9]*/comm; }

slurm() {
  mkdir -p bin /run/munge
  mungekey --create --keyfile="$PWD/key"
  munged --force --key-file="$PWD/key" --log-file="$PWD/munge.log" --seed-file="$PWD/seed"
  cat >slurm.conf <<END
ClusterName=rehearsal
SlurmctldHost=localhost
SlurmUser=root
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmdPidFile=$PWD/%n.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/%n.log
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=1
PartitionName=all Nodes=ALL Default=YES
END
  export SLURM_CONF=$PWD/slurm.conf
  ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, Slurm's look-up of localhost fails
  slurmctld
  slurmd -N n1
  slurmd -N n2
  # As in rehearse.sh: Ray may join a head, but still does not look for a route to the outside.
  cat >bin/ray <<END
#!$(command -v python)
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
main()
END
  chmod +x bin/ray
  PATH=$PWD/bin:$PATH sbatch --nodes=2 --output=job.log "$checkout/cluster/slurm.sh" \
    search --data demo:3000 --models placed.py:Placed --time 10m --out run
  eventually nodes_used 2
  scancel --batch --signal=TERM 1  # as before the job's time limit
  eventually queue_is_empty
  eventually ray_is_gone
  grep 'tuner resume' job.log
}

ray-job() {
  RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
  ray start --head --num-cpus=1 --dashboard-host=127.0.0.1 >head.log 2>&1
  ray job submit --address http://127.0.0.1:8265 -- sh -c \
    "cd $PWD && exec tuner search --data demo:3000 --models placed.py:Placed --trials 3 --out run" |
    tee job.log
  nodes_used 1
  grep 'on the cluster at' job.log
}

case ${1:?Name slurm or ray-job} in
  --inside)
    ip link set lo up
    hostname localhost
    mount -t tmpfs none /run
    export HOME=/run/home RAY_TMPDIR=/run RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=1
    mkdir $HOME && cd $HOME
    echo '{}' >ray_bootstrap_config.yaml  # or Ray asks the cloud metadata addresses where it runs
    plug_in
    "$2"
    test -s run/front.csv -a -s run/report.html -a -s mlflow.db
    echo "Passed after $SECONDS s."
    ;;
  *) exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc bash "$script" --inside "$1" ;;
esac
