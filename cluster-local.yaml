# A Ray cluster of your own Linux machines. Fill in the addresses, the user and the key, then run
# `ray up cluster-local.yaml` from this folder. See docs/guide/cluster.md.
cluster_name: tuner-local
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2, 192.0.2.3]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/tuner-cluster  # Ray copies it to the head: use a key made for this alone

# Named one by one, so that data, runs, .git and .venv stay at home.
file_mounts:
  ~/.tuner-cluster/pyproject.toml: pyproject.toml
  ~/.tuner-cluster/constraints.txt: constraints.txt
  ~/.tuner-cluster/README.md: README.md
  ~/.tuner-cluster/cluster: cluster
  ~/.tuner-cluster/tuner: tuner
  ~/.tuner-cluster/models/tuner_models: models/tuner_models
  ~/.tuner-cluster/metrics/tuner_metrics: metrics/tuner_metrics
rsync_exclude: [__pycache__]  # this also filters `ray rsync-up` and `ray rsync-down`

initialization_commands: []
setup_commands:
  - bash ~/.tuner-cluster/cluster/setup.sh
head_setup_commands: []
worker_setup_commands: []

# A machine may have several addresses. Each node takes the one at which SSH reached it.
head_start_ray_commands:
  - ray stop
  # Ray's second autoscaler, the default, never starts a worker under this provider.
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n hard;
    ray start --address=$RAY_HEAD_IP:6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
