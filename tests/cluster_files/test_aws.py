"""cluster.yaml and cluster/grant.py against a moto server on loopback."""

import json
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def aws(pytestconfig, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    env = {
        "HOME": home,
        "TMPDIR": home,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    command = [sys.executable, "tests/cluster_files/launch.py", home / "seen.json"]
    subprocess.run(command, cwd=pytestconfig.rootpath, env=env, check=True)
    return json.loads((home / "seen.json").read_text())


def test_a_cpu_head_gets_the_token_and_spot_workers_have_several_gpus(aws):
    head, worker = aws["kinds"]["head"], aws["kinds"]["gpu"]
    assert head["resources"] == {"CPU": 0}
    assert "~/.ray/auth_token" in aws["uploads"]
    assert worker["resources"]["GPU"] == 4
    assert (worker["min_workers"], worker["max_workers"]) == (0, 4)
    assert [node.get("InstanceLifecycle") for node in aws["instances"]] == [None, "spot", "spot"]


def test_ray_down_terminates_every_node(aws):
    assert aws["states_after"] == ["terminated"] * 4


def test_only_ssh_is_open_outside_the_cluster(aws):
    (name,) = {g for kind in aws["kinds"].values() for g in kind["node_config"]["SecurityGroupIds"]}
    (group,) = [group for group in aws["groups"] if group["GroupId"] == name]
    rules = group["IpPermissions"]
    outside = [rule for rule in rules if rule["IpRanges"] or rule["Ipv6Ranges"]]
    assert [(r["IpProtocol"], r["FromPort"], r["ToPort"]) for r in outside] == [("tcp", 22, 22)]
    assert {pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]} == {name}


def test_only_the_head_has_a_role_and_it_is_not_rays(aws):
    head, *workers = aws["instances"]
    assert head["IamInstanceProfile"]["Arn"].endswith("/tuner-head")
    assert not any("IamInstanceProfile" in worker for worker in workers)
    assert [role for role in aws["roles"] if not role.startswith("AWSService")] == ["tuner-head"]
    assert not aws["attached"]


def test_the_head_is_granted_the_calls_that_it_makes_and_no_others(aws):
    granted = {action for rule in aws["policy"]["Statement"] for action in rule["Action"]}
    made = {f"{service}:{operation}" for service, operation, _ in aws["head_calls"]}
    # EC2 itself looks up the image, with the caller's rights.
    assert granted == made | {"ssm:GetParameter", "ssm:GetParameters"}


def test_the_conditions_of_the_grant_fit_the_launch_that_ray_sends(aws):
    launch = next(asked for _, name, asked in aws["head_calls"] if name == "RunInstances")
    (tagged,) = launch["TagSpecifications"]
    cluster = {tag["Key"]: tag["Value"] for tag in tagged["Tags"]}["ray-cluster-name"]
    conditions = [
        rule["Condition"]["StringEquals"]
        for rule in aws["policy"]["Statement"]
        if rule["Resource"] == ["arn:aws:ec2:us-west-2:*:instance/*"]
    ]
    assert conditions == [
        {"aws:RequestTag/ray-cluster-name": cluster, "ec2:InstanceType": [launch["InstanceType"]]},
        {"ec2:CreateAction": "RunInstances"},
        {"ec2:ResourceTag/ray-cluster-name": cluster},
    ]


@pytest.mark.parametrize("file", ["cluster-local.yaml", "missing.yaml"])
def test_grant_refuses_what_is_no_aws_cluster_file(file):
    command = [sys.executable, "cluster/grant.py", "--show", file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert file in done.stderr
    assert "Name an AWS cluster file" in done.stderr
