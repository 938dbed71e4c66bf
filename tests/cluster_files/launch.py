"""Take cluster.yaml through Ray's AWS code, and write what EC2 saw to the JSON file named.

A program of its own, so that its keys, its home and its import of Ray reach no other test.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import boto3
import yaml
from botocore.client import BaseClient
from moto.server import ThreadedMotoServer
from ray.autoscaler._private import commands
from ray.autoscaler._private.providers import _get_node_provider


def launch():
    grant = runpy.run_path("cluster/grant.py")["grant"]
    written = yaml.safe_load(Path("cluster.yaml").read_text())
    grant(written)
    role = grant(written)  # a second time, as after an edit
    ec2, iam = (boto3.client(name, written["provider"]["region"]) for name in ("ec2", "iam"))

    # `ray up` as it is, but for the SSH session: moto's instances are only records.
    with mock.patch.object(commands, "NodeUpdaterThread") as updater:
        updater.return_value.exitcode = 0
        config = commands.create_or_update_cluster("cluster.yaml", None, None, False, False, True)

    def instances():
        return [node for r in ec2.describe_instances()["Reservations"] for node in r["Instances"]]

    # The head's part, with its calls recorded.
    call = BaseClient._make_api_call
    with mock.patch.object(BaseClient, "_make_api_call", autospec=True, side_effect=call) as spy:
        provider = _get_node_provider(config["provider"], config["cluster_name"])
        _, file = commands._set_up_config_for_head_node(config, provider, False, False)
        worker = config["available_node_types"]["gpu"]["node_config"]
        for _ in range(2):  # moto starts only the least number that a request allows
            (node,) = provider.create_node(worker, {"ray-node-type": "worker"}, 1)
        provider.non_terminated_nodes({})
        provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
        running = instances()
        commands.teardown_cluster(file.name, True, True, None, False)  # as `ray exec --stop` does
    calls = [(c.args[0].meta.service_model.service_name, *c.args[1:]) for c in spy.call_args_list]

    provider.create_node(worker, {"ray-node-type": "worker"}, 1)
    with mock.patch.object(commands, "exec_cluster"):
        commands.teardown_cluster("cluster.yaml", True, False, None, False)

    return {
        "kinds": config["available_node_types"],
        "uploads": list(updater.call_args.kwargs["file_mounts"]),
        "head_calls": calls,
        "instances": running,
        "states_after": [node["State"]["Name"] for node in instances()],
        "groups": ec2.describe_security_groups()["SecurityGroups"],
        "roles": [found["RoleName"] for found in iam.list_roles()["Roles"]],
        "attached": iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"],
        "policy": iam.get_role_policy(RoleName=role, PolicyName="workers")["PolicyDocument"],
    }


if __name__ == "__main__":
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    commands.POLL_INTERVAL = 0
    Path(sys.argv[1]).write_text(json.dumps(launch(), default=str))
    server.stop()
