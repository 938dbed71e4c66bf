"""Create or update the IAM role with which the head of an AWS cluster starts and ends workers."""

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
import yaml
from botocore.exceptions import BotoCoreError, ClientError

BY_PARAMETER = "resolve:ssm:"
# A launch also needs leave to use each of these.
LAUNCH_PARTS = (
    "image",
    "key-pair",
    "network-interface",
    "security-group",
    "snapshot",
    "spot-instances-request",
    "subnet",
    "volume",
)


def allow(actions: list[str], resources: list[str], equal: dict[str, Any]) -> dict[str, Any]:
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
    return (statement | {"Condition": {"StringEquals": equal}}) if equal else statement


def head_policy(config: dict[str, Any]) -> dict[str, Any]:
    """Launch this cluster's kinds of worker in its region, and tag and end its own nodes."""
    cluster, region = config["cluster_name"], config["provider"]["region"]
    workers = [
        kind["node_config"]
        for name, kind in config["available_node_types"].items()
        if name != config["head_node_type"]
    ]
    ec2 = f"arn:aws:ec2:{region}:*"
    instances = [f"{ec2}:instance/*"]
    # The last three serve `ray exec --stop`, with which the head removes its workers.
    seen = ("Instances", "InstanceTypes", "SecurityGroups", "Subnets")
    launched = {
        "aws:RequestTag/ray-cluster-name": cluster,
        "ec2:InstanceType": [worker["InstanceType"] for worker in workers],
    }
    own = {"ec2:ResourceTag/ray-cluster-name": cluster}
    statements = [
        allow([f"ec2:Describe{what}" for what in seen], ["*"], {"aws:RequestedRegion": region}),
        allow(["ec2:RunInstances"], instances, launched),
        allow(["ec2:RunInstances"], [f"{ec2}:{part}/*" for part in LAUNCH_PARTS], {}),
        allow(["ec2:CreateTags"], instances, {"ec2:CreateAction": "RunInstances"}),
        allow(["ec2:CreateTags", "ec2:TerminateInstances"], instances, own),
    ]
    parameters = [
        f"arn:aws:ssm:{region}:*:parameter{worker['ImageId'].removeprefix(BY_PARAMETER)}"
        for worker in workers
        if worker["ImageId"].startswith(BY_PARAMETER)
    ]
    if parameters:
        statements.append(allow(["ssm:GetParameter", "ssm:GetParameters"], parameters, {}))
    return {"Version": "2012-10-17", "Statement": statements}


def grant(config: dict[str, Any]) -> str:
    head = config["available_node_types"][config["head_node_type"]]
    name = head["node_config"]["IamInstanceProfile"]["Name"]
    iam = boto3.client("iam", region_name=config["provider"]["region"])
    exists = iam.exceptions.EntityAlreadyExistsException

    by_ec2 = {
        "Effect": "Allow",
        "Principal": {"Service": "ec2.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    trust = {"Version": "2012-10-17", "Statement": [by_ec2]}
    with suppress(exists):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))
    policy = json.dumps(head_policy(config))
    iam.put_role_policy(RoleName=name, PolicyName="workers", PolicyDocument=policy)
    with suppress(exists):
        iam.create_instance_profile(InstanceProfileName=name)
    if not iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)

    # An account's first spot request needs this role, which the head has no right to create.
    # IAM answers "invalid input" if it is there already.
    with suppress(exists, iam.exceptions.InvalidInputException):
        iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default="cluster.yaml")
    parser.add_argument("--show", action="store_true", help="print the policy and change nothing")
    flags = parser.parse_args()
    try:
        config = yaml.safe_load(flags.file.read_bytes())
        if flags.show:
            print(json.dumps(head_policy(config), indent=2))
        else:
            print(f"The role {grant(config)} is ready. Next: ray up {flags.file}")
    except (OSError, yaml.YAMLError) as error:
        parser.error(f"Cannot read {flags.file}: {error}. Name an AWS cluster file.")
    except KeyError as key:
        parser.error(f"{flags.file} lacks {key}. Name an AWS cluster file such as cluster.yaml.")
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"{error}. This needs AWS credentials that may create IAM roles.")


if __name__ == "__main__":
    main()
