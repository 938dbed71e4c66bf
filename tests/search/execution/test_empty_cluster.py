"""A real head that has no worker at first."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.search.driving import DATA
from tests.search.execution.hosting import hosted
from tuner.results.stored import open_run

SPOT = {"max_workers": 4, "available_node_types": {"spot": {"resources": {"CPU": 1}}}}
JOIN = """
import sys
from tuner.errors import SearchError
from tuner.search.execution.cluster import connect
try:
    with connect(sys.argv[1]):
        pass
except SearchError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def ray():
    with hosted(num_cpus=0, config={"enable_autoscaler_v2": True}) as cluster:
        yield cluster


def test_a_search_says_why_it_waits_and_its_clock_starts_with_the_first_node(ray, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(SPOT))
    ray.order("refuse MaxSpotInstanceCountExceeded")
    flags = f"--data {DATA} --models popularity --time 1h --out run --address {ray.address}"
    env = os.environ | ray.variables | {"HOME": str(tmp_path), "MLFLOW_TRACKING_URI": "unknown://"}
    command, said = [sys.executable, "-m", "tuner", "search", *flags.split()], ""
    began = time.time()
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr:
            said += line
            if line.startswith("Waiting for a node"):
                time.sleep(2)
                ray.order("add")
    assert run.returncode == 0, said
    assert "spot: LaunchFailed - MaxSpotInstanceCountExceeded" in said
    assert "Asking the autoscaler for 2 more nodes" in said
    (ended,) = open_run(tmp_path / "run").result.history
    assert ended.spent < ended.time - began - 2


def test_a_cluster_of_another_python_is_refused_with_both_versions(ray):
    ray.order("python 3.9.1")
    command = [sys.executable, "-c", JOIN, ray.address]
    said = subprocess.check_output(command, env=os.environ | ray.variables, text=True)
    assert all(each in said for each in ("3.9.1", sys.version.split()[0], "on its head"))
