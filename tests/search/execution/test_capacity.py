import json
import math
import os
from pathlib import Path

import pytest
import requests
import yaml

from tuner.errors import InputError, SearchError
from tuner.search.execution import autoscaler, capacity, ray_private
from tuner.search.resources.memory import Memory
from tuner.settings import SearchSettings
from tuner_models.base import Shape

CLUSTER = {
    "max_workers": 3,
    "available_node_types": {
        "head": {"resources": {"CPU": 0}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 48, "GPU": 4}, "max_workers": 5},
    },
}
SHARE, GB = {"CPU": 1, "GPU": 0.25}, 10**9


def room_for(cpu_models=False, address="auto", **flags):
    memory = Memory(math.inf, Shape(10, 10, 20), 20, 1)
    return capacity.Capacity(SearchSettings(address=address, **flags), memory, cpu_models)


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    """A head with no cores, under an autoscaler: its live nodes, and what it was asked for."""
    nodes, asked = {"head": {}}, []
    (tmp_path / "cluster.yaml").write_text(json.dumps(CLUSTER))
    monkeypatch.setattr(autoscaler, "CLUSTER_FILE", tmp_path / "cluster.yaml")
    monkeypatch.setattr(autoscaler, "LOOK_AGAIN", -1)
    monkeypatch.setattr(autoscaler, "request_resources", lambda bundles: asked.append(bundles))
    monkeypatch.setattr(capacity, "_live_nodes", lambda: nodes)
    return nodes, asked


@pytest.fixture
def machine(cloud, tmp_path, monkeypatch):
    """Sixteen cores, and two GPUs of which the smaller has 16 GiB."""
    cloud[0]["head"] = {"CPU": 16, "GPU": 2}
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 81559; echo 16384")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def test_an_empty_cloud_is_asked_for_what_the_trials_can_use(cloud, monkeypatch):
    nodes, asked = cloud
    room = room_for()
    assert str(room) == "Workers: 0, up to 48 as nodes start, each with 1 core and 0.25 GPU"
    said = [room.autoscaler.ask_for(jobs, 3600, 0) for jobs in (math.inf, 100, 7)]
    assert asked == [[SHARE] * 48, [SHARE] * 7]
    assert "3 more nodes, to have 48 workers, for at most 60 min" in said[0] and not any(said[1:])
    monkeypatch.setattr(capacity.Capacity, "_measure_gpus", lambda room, node: math.inf)
    nodes["gpu"] = {"CPU": 48, "GPU": 4}
    assert room.slots == 16


@pytest.mark.parametrize(
    ("slots", "workers", "wanted"), [(0, None, 16), (32, None, 32), (0, 40, 40)]
)
def test_a_short_search_rents_one_node_at_most_unless_told_to(cloud, slots, workers, wanted):
    room_for(workers=workers).autoscaler.ask_for(math.inf, 90, slots)
    assert cloud[1] == [[SHARE] * wanted]


def test_the_wait_for_a_node_ends_with_the_autoscalers_reason(cloud, monkeypatch):
    failure = " gpu: LaunchFailed (latest_attempt: 10:0{}:00) - No capacity\n"
    status = f"Recent failures:\n{failure.format(1)}{failure.format(2)}\nResources\n---"
    monkeypatch.setattr(ray_private, "cluster_status", lambda: status)
    scaler = room_for().autoscaler
    assert scaler.why_no_worker(0).endswith("reports: gpu: LaunchFailed - No capacity")
    assert not scaler.why_no_worker(60)
    with pytest.raises(SearchError, match=r"No worker has started in 30 min.*No capacity"):
        scaler.why_no_worker(1801)


def test_more_gpus_than_any_node_type_has_are_refused(cloud):
    assert room_for(gpus_per_trial=4).demand.ranks == 4
    with pytest.raises(InputError, match="No node has, or can be started with"):
        room_for(gpus_per_trial=8)


def test_a_kuberay_head_without_workers_asks_for_the_pods_of_its_recipe(cloud, monkeypatch):
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    job = yaml.safe_load((Path(__file__).parents[3] / "cluster/kuberay.yaml").read_text())
    spec = job["spec"]["rayClusterSpec"]
    assert spec["rayVersion"] == ray_private.ray.__version__

    def get(client, path):
        if path != "rayclusters/mine":
            raise requests.HTTPError("403 Forbidden")
        return {"metadata": {"name": "mine", "namespace": "team"}, "spec": spec}

    monkeypatch.setattr(KubernetesHttpApiClient, "get", get)
    monkeypatch.setenv("RAY_CLUSTER_NAMESPACE", "team")
    monkeypatch.setenv("RAY_CLUSTER_NAME", "mine")
    assert "4 more nodes" in room_for().autoscaler.ask_for(math.inf, 3600, 0)
    assert cloud[1] == [[SHARE] * 16]
    monkeypatch.setenv("RAY_CLUSTER_NAME", "not-readable")
    assert autoscaler.node_types() == []


def test_trials_that_may_share_a_gpu_must_fit_its_memory(machine):
    room = room_for(address="local")
    assert room.holds([3 * GB] * 8) and room.holds([20 * GB])
    assert not room.holds([8 * GB, 8 * GB])
    assert room_for(address="local", gpus_per_trial=1).holds([8 * GB, 8 * GB])


@pytest.mark.parametrize(
    ("flags", "slots"),
    [({}, (8, 7)), ({"workers": 10}, (8, 2)), ({"gpus_per_trial": 0}, (16, 0))],
)
def test_the_cores_that_gpus_leave_get_workers_of_their_own(machine, flags, slots):
    room = room_for(True, "local", **flags)
    assert (room.slots, room.cpu_slots) == slots


def test_no_more_trials_share_a_gpu_than_it_has_streams(machine):
    assert room_for(address="local", gpus_per_trial=0.01).demand.gpus == 1 / 32
