#!/usr/bin/env bash
# A search on every node of a Slurm job. See docs/guide/cluster.md.
#   sbatch --nodes=2 --cpus-per-task=16 --gpus-per-node=4 cluster/slurm.sh search --data ratings.csv
#SBATCH --job-name=tuner
#SBATCH --ntasks-per-node=1
# Two minutes before the job's time limit, the search saves its results and ends.
#SBATCH --signal=B:TERM@120
set -euo pipefail

# Slurm hands the environment to every node, so the token is never written to disk.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
port=$((20000 + SLURM_JOB_ID % 10000))  # jobs may share a node
head=$(hostname)  # in a job, $HOSTNAME need not resolve
export RAY_ADDRESS=$head:$port

# Not `ray symmetric-run`: it ends with `ray stop`, which also ends your other jobs' Ray.
# Slurm ends these steps with the job. Ray would count a node's cores, and not the job's.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:=1}
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")
srun --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
  "${start[@]}" --head --port=$port --include-dashboard=false &

until (: </dev/tcp/"$head"/$port) 2>/dev/null; do
  kill -0 $! 2>/dev/null || { echo "Ray's head did not start." >&2; exit 1; }
  sleep 1
done
if ((others = SLURM_JOB_NUM_NODES - 1)); then
  srun --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" \
    "${start[@]}" --address="$RAY_ADDRESS" &
fi
exec tuner "$@"
