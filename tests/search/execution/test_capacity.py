import json

import pytest

from tuner.errors import InputError
from tuner.search.execution import capacity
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


def room_for(settings):
    return capacity.Capacity(settings, Memory(float("inf"), Shape(10, 10, 20), 20, 1))


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    """A head with no cores, under an autoscaler: its live nodes, and what it was asked for."""
    nodes, asked = [{}], []
    (tmp_path / "cluster.yaml").write_text(json.dumps(CLUSTER))
    monkeypatch.setattr(capacity, "CLUSTER_FILE", tmp_path / "cluster.yaml")
    monkeypatch.setattr(capacity, "LOOK_AGAIN", -1)
    monkeypatch.setattr(capacity, "_live_nodes", lambda: nodes)
    monkeypatch.setattr(capacity, "request_resources", lambda bundles: asked.append(bundles))
    return nodes, asked


def test_an_empty_cloud_is_asked_for_what_the_budget_can_use(cloud):
    nodes, asked = cloud
    room = room_for(SearchSettings(address="auto"))
    assert str(room) == "Workers: 0, up to 48 as nodes start, each with 1 core and 0.25 GPU"
    for jobs in float("inf"), 100, 7:
        room.ask_for(jobs)
    assert asked == [[{"CPU": 1, "GPU": 0.25}] * 48, [{"CPU": 1, "GPU": 0.25}] * 7]
    nodes.append({"CPU": 48, "GPU": 4})
    assert room.slots == 16


def test_more_gpus_than_any_node_type_has_are_refused(cloud):
    assert room_for(SearchSettings(address="auto", gpus_per_trial=4)).demand.ranks == 4
    with pytest.raises(InputError, match="No node has, or can be started with"):
        room_for(SearchSettings(address="auto", gpus_per_trial=8))
