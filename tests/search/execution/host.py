"""Runs a Ray cluster on 127.0.0.1, with nodes added and removed by lines on standard input.

Arguments: the folder for its files, and the head's resources as JSON.
"""

import json
import os
import sys
from unittest import mock

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import AutoscalingState, FailedInstanceRequest

folder, head = sys.argv[1], json.loads(sys.argv[2])
# The dashboard's process would ask the cloud metadata addresses where it runs.
unwanted = ("start_api_server", "start_monitor", "start_log_monitor")
mock.patch.multiple(Node, **dict.fromkeys(unwanted, mock.DEFAULT)).start()
quick_to_notice = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}
cluster, nodes = Cluster(enable_token_auth=True), []


def add(**options):
    os.environ["TUNER_CACHE_DIR"] = f"{folder}/cache-{len(nodes)}"
    os.environ["NODE_NAME"] = str(len(nodes))
    nodes.append(cluster.add_node(include_dashboard=False, temp_dir=folder, **options))


add(_system_config=quick_to_notice | head.pop("config", {}), **head)
print(cluster.address, flush=True)
for line in sys.stdin:
    if line.strip() == "add":
        add(num_cpus=1)
    elif line.startswith("refuse "):  # as the autoscaler reports a launch that the cloud refused
        failure = FailedInstanceRequest(ray_node_type_name="spot", reason=line[7:].strip(), count=1)
        state = AutoscalingState(autoscaler_state_version=1, failed_instance_requests=[failure])
        cluster.head_node.get_gcs_client().report_autoscaling_state(state.SerializeToString())
    elif line.startswith("python "):  # as if the head ran this version
        about = {"ray_version": ray.__version__, "python_version": line.split()[1]}
        cluster.head_node.get_gcs_client().internal_kv_put(
            b"CLUSTER_METADATA", json.dumps(about).encode(), True, b"cluster"
        )
    else:
        cluster.remove_node(nodes[-1], allow_graceful=False)
cluster.shutdown()
