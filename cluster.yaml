# A Ray cluster on AWS: a CPU head, and GPU spot workers that come and go with the search.
# From this folder: `python cluster/grant.py` once, then `ray up cluster.yaml`. See docs/guide/cluster.md.
cluster_name: tuner
auth_mode: token
max_workers: 4
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # or `ray down` only stops the head, and its disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # no trials here: its cores are for the driver, Optuna and MLflow
    node_config:
      <<: &every_node
        # EC2 resolves this to the region's current Ubuntu image with NVIDIA's driver.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
        MetadataOptions: {HttpTokens: required}
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: tuner-head}  # without one, Ray grants all of EC2 and S3
  gpu:
    min_workers: 0
    resources: {}  # Ray asks EC2 what the instance type has
    node_config:
      <<: *every_node
      InstanceType: g5.12xlarge  # 4 A10G cards, 48 vCPUs
      InstanceMarketOptions: {MarketType: spot}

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

# A list that is left out gets Ray's default: a nightly Ray, and a dashboard on every interface.
initialization_commands: []
setup_commands:
  - bash ~/.tuner-cluster/cluster/setup.sh
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n hard;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # The image's own CUDA libraries must not shadow those that come with torch.
  - unset LD_LIBRARY_PATH; ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379
