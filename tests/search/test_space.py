import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.driving import plan_for, toys
from tuner import machine
from tuner.errors import InputError
from tuner.search.budget import Budget
from tuner.search.space import Space, assign, between, spell
from tuner_models import MODELS
from tuner_models.base import Choice, Range, Shape


def lightgcn(*lines):
    return assign([Space.of("lightgcn")], lines)[0]


def test_set_fixes_a_value_or_replaces_a_range():
    space = lightgcn("lightgcn.lr=1e-3", "dim=[8, 16]", "layers=2..3", "epochs=1..9:log")
    assert space.fixed == {"lr": 1e-3} and "lr" not in space.searched
    assert space.searched["dim"] == Choice(8, 16)
    assert space.searched["layers"] == Range(2, 3)
    assert space.searched["epochs"] == Range(1, 9, log=True)
    assert lightgcn("lr=1e-4..1").searched["lr"] == Range(1e-4, 1.0, log=True)
    assert lightgcn("lr=0.1", "lr=0.2").fixed == {"lr": 0.2}


def test_defaults_are_moved_into_a_narrowed_space():
    defaults = lightgcn("lr=0.5..0.9", "dim=2,4").defaults()
    assert (defaults["lr"], defaults["dim"]) == (0.5, 4)


@pytest.mark.parametrize("name", MODELS)
def test_what_list_prints_reads_back_and_holds_the_defaults(name):
    space = Space.of(name)
    lines = [f"{key}={spell(mark)}" for key, mark in space.searched.items()]
    assert assign([space], lines) == [space]
    assert space.gridded().defaults() == space.defaults()


@given(st.integers(1, 50), st.integers(1, 5000), st.booleans(), st.floats(0, 1))
def test_a_step_along_a_whole_range_is_whole_and_inside(low, width, log, share):
    value = between(Range(low, low + width, log), share)
    assert isinstance(value, int) and low <= value <= low + width


def test_default_models_suit_the_objectives_with_closed_forms_first():
    plan = plan_for(objectives="ndcg,sparsity")
    names = [space.name for space in plan.spaces]
    assert set(names) - {"vnn"} == {"ease", "rp3beta", "itemknn", "userknn"}
    assert any("lightgcn" in note and "no sparsity" in note for note in plan.notes)
    trained = [space.trained for space in plan_for().spaces]
    assert trained == sorted(trained) and not trained[0] and trained[-1]
    assert plan_for(objectives="rmse").baseline == "biases"


def test_a_model_too_large_is_left_out_or_refused(monkeypatch):
    with pytest.raises(InputError, match=r"Huge needs about 1,000,000.0 GB.*Shrink it"):
        plan_for(models=toys("Huge"))
    shape = Shape.of(plan_for().task.split.train)
    need = Space.of("ease").build({}).memory(shape)
    monkeypatch.setattr(machine, "free_memory", lambda: 2 * need - 1)
    plan = plan_for()
    assert "ease" not in [space.name for space in plan.spaces]
    assert any(note.startswith("Left out: ease") and "GB" in note for note in plan.notes)


def test_no_trial_may_eat_a_time_budget():
    assert Budget(seconds=80).share(slots=2, turns=16) == 10
    assert Budget(seconds=80).share(slots=2, turns=2) == 20
    assert Budget(trials=1, seconds=80).share(slots=2, turns=16) == 80
    assert Budget(trials=9).share(slots=2, turns=16) is None
    assert plan_for().budget == Budget(seconds=90)
