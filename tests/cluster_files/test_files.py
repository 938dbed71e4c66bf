"""What the cluster files promise, after Ray has filled in its defaults."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# Importing Ray here would keep later tests from confining their embedded Ray to 127.0.0.1.
VALIDATE = """
import json, sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
configs = {name: prepare_config(yaml.safe_load(open(name))) for name in sys.argv[1:]}
for config in configs.values():
    validate_config(config)
print(json.dumps(configs))
"""
FILES = ("cluster.yaml", "cluster-local.yaml")


@pytest.fixture(scope="module")
def validated(pytestconfig):
    command = [sys.executable, "-c", VALIDATE, *FILES]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath)
    return json.loads(printed.splitlines()[-1])


@pytest.fixture(params=FILES)
def config(request, validated):
    return validated[request.param]


@pytest.mark.parametrize("name", FILES)
def test_every_command_comes_from_the_file_and_none_from_rays_defaults(name, validated):
    written = yaml.safe_load(Path(name).read_text())
    for key, commands in validated[name].items():
        if key.endswith("_commands"):
            shared = written["setup_commands"] if key.endswith("_setup_commands") else []
            assert commands == shared + written[key]


def test_the_token_is_on_usage_statistics_are_off_and_the_dashboard_is_private(config):
    assert config["auth_mode"] == "token"
    start = config["head_start_ray_commands"][-1].split()
    assert {"--dashboard-host=127.0.0.1", "--disable-usage-stats"} <= set(start)
    assert "--autoscaling-config=~/ray_bootstrap_config.yaml" in start


def test_own_machines_get_the_autoscaler_that_starts_their_workers(validated):
    start = validated["cluster-local.yaml"]["head_start_ray_commands"][-1]
    assert "RAY_enable_autoscaler_v2=0 ray start" in start


def test_the_upload_is_what_an_install_needs_and_no_more(config):
    project = tomllib.loads(Path("pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", "cluster", project["project"]["readme"]}
    assert config["file_mounts"] == {f"~/.tuner-cluster/{p}": p for p in {*needed, *packages}}
    assert all(Path(source).exists() for source in config["file_mounts"].values())
    # A pattern such as `data` or `runs` would drop tuner/data, or the results on their way home.
    assert config["rsync_exclude"] == ["__pycache__"]
    assert not config["rsync_filter"]


def test_what_a_node_installs_is_pinned():
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    wanted = ["uv", *project["dependencies"], *project["optional-dependencies"]["cluster"]]
    lines = Path("constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(line.split("==")[0]) for line in lines if "==" in line}
    assert {canonicalize_name(Requirement(text).name) for text in wanted} <= pinned


def test_a_shell_on_a_node_joins_the_cluster_only_while_ray_runs(tmp_path):
    def address():
        command = ["bash", "-c", 'source cluster/env.sh; echo "$RAY_AUTH_MODE:$RAY_ADDRESS"']
        env = {"PATH": "/usr/bin:/bin", "HOME": tmp_path, "TMPDIR": tmp_path}
        return subprocess.check_output(command, env=env, text=True).strip()

    assert address() == "token:"
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "ray_current_cluster").touch()
    assert address() == "token:auto"
