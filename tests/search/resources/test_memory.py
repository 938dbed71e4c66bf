import re

import pytest

from tests.search.driving import drive, plan_for, pretend, toys
from tuner import machine
from tuner.errors import InputError
from tuner.search.execution import capacity
from tuner.search.execution.runner import run_job
from tuner.search.resources.admission import admit
from tuner.search.resources.memory import Memory
from tuner.search.study import Study
from tuner.settings import SearchSettings
from tuner_models import MODELS, model_class
from tuner_models.base import Shape


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 32e9)
    monkeypatch.setattr(machine, "free_memory", lambda: 30e9)
    monkeypatch.setattr(machine, "cores", lambda: 2)


def room_on(nodes, plan, monkeypatch):
    monkeypatch.setattr(capacity, "_live_nodes", lambda: dict(enumerate(nodes)))
    return capacity.Capacity(plan.settings, plan.memory)


def test_a_model_too_large_is_left_out_or_refused():
    with pytest.raises(InputError, match=r"Huge needs about 1,000,000.0 GB.*Shrink it"):
        plan_for(models=toys("Huge"))
    with pytest.raises(InputError, match=r"Wide needs --memory 10.4GB or more.* 9.0 GB to fit"):
        plan_for(models=toys("Wide"), set=["x=0.9"], memory="4GB")
    plan = plan_for(data="demo:600000", memory="2.5GB")
    assert "vnn" not in [space.name for space in plan.spaces]
    assert any(re.match(r"Left out: .*vnn at [\d.]+ GB.*--memory", note) for note in plan.notes)
    assert any(re.match("Ranges are adapted .*lightgcn", note) for note in plan.notes)


@pytest.mark.parametrize("limit", [{"memory": "10.4GB"}, {}])
def test_workers_give_way_to_a_named_model(limit, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 12e9)
    monkeypatch.setattr(machine, "free_memory", lambda: 10.5e9)
    plan = plan_for(models=toys("Wide"), set=["x=0.9"], **limit)
    assert room_on([{"CPU": 2}], plan, monkeypatch).slots == 1
    assert plan.fits(plan.spaces[0].build(plan.spaces[0].defaults()))


@pytest.mark.parametrize("cores", [2, 16])
def test_a_higher_limit_never_loses_a_model(cores, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    shape, before = Shape(30_000, 40_000, 700_000), set(MODELS)
    models = {name: model_class(name)() for name in MODELS}
    for limit in range(2 * 10**9, 12 * 10**9, 10**8):
        memory, largest, left_out = admit(
            SearchSettings(memory=limit), Memory(limit - 1e9, shape, 20, 1), models, False
        )
        assert left_out.keys() <= before
        before = set(left_out)
        for name in models.keys() - before:
            assert models[name].memory(shape) <= largest
            assert memory.trial(models[name]) <= memory.spare(memory.workers(cores))
    assert len(before) < 3


@pytest.mark.parametrize("size", ["12", "1GB", "lots", "4,5GB"])
def test_a_limit_needs_a_unit_and_room_to_start(size):
    with pytest.raises(InputError, match=f"--memory {size}: give at least 2GB"):
        plan_for(memory=size)


@pytest.mark.parametrize("sampler", ["tpe", "random", "nsga2"])
def test_samplers_pass_over_what_cannot_fit(sampler, tmp_path):
    plan = plan_for(models=toys("Wide"), memory="5GB", trials=25, sampler=sampler)
    trials = drive(plan, tmp_path, pretend).having("complete")
    assert len(trials) == 25
    assert 0.2 < max(trial.params["x"] for trial in trials) < 0.32


@pytest.mark.parametrize(("limit", "failed"), [({"memory": "5GB"}, [0.9]), ({}, [])])
def test_a_grid_fails_only_what_a_given_limit_forbids(limit, failed, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 10e9)
    plan = plan_for(models=toys("Wide"), set=["x=0.1,0.9", "y=1"], sampler="grid", **limit)
    result = drive(plan, tmp_path, run_job)
    assert len(result.trials) == 2
    assert [trial.params["x"] for trial in result.having("failed")] == failed
    assert all("--memory leaves" in trial.error for trial in result.having("failed"))


def test_large_trials_take_turns_and_small_ones_share(tmp_path, monkeypatch):
    plan = plan_for(models=toys("Wide"), memory="12GB", trials=40, sampler="random")
    room = room_on([{"CPU": 2}], plan, monkeypatch)
    study, running, totals = Study(plan, tmp_path / "journal", lambda result: None), [], []
    while not study.complete:
        while len(running) < room.slots and (job := study.ask(room.slots, room.holds)):
            running.append(job)
        totals.append((len(running), sum(1e10 * job.params.get("x", 0) for job in running)))
        job = running.pop(0)
        study.tell(job.number, pretend(job, plan.task, "cpu"))
        study.ask(0, lambda needs: False)  # lets it notice the end, and hands out nothing
    assert len(study.result.having("complete")) == 40
    assert max(total for _, total in totals) < 10.2e9
    assert {count for count, _ in totals[2:-2]} == {1, 2}


def test_workers_are_as_many_as_fit(monkeypatch):
    plan = plan_for(memory="6GB")
    room = room_on([{"CPU": 64}], plan, monkeypatch)
    assert str(room) == "Workers: 6, as many as fit in memory, each with 1 core"
    small_node = room_on([{"CPU": 64, "memory": 1e9}], plan, monkeypatch)
    assert small_node.slots == 1 and small_node.holds([10**12])
