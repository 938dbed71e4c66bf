"""Runs a Ray cluster on 127.0.0.1, with nodes added and removed by lines on standard input.

Arguments: the folder for its files, and the head's resources as JSON.
"""

import json
import os
import sys
from unittest import mock

from ray._private.node import Node
from ray.cluster_utils import Cluster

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


add(_system_config=quick_to_notice, **head)
print(cluster.address, flush=True)
for line in sys.stdin:
    if line.strip() == "add":
        add(num_cpus=1)
    else:
        cluster.remove_node(nodes[-1], allow_graceful=False)
cluster.shutdown()
