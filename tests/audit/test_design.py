"""What an audit sets out to run."""

import time
from itertools import product

import pytest

from tests.audit.planning import plan_for
from tuner.audit import estimate
from tuner.audit.design import AUDITED, paper_grid
from tuner.errors import InputError


@pytest.mark.parametrize("name", AUDITED)
def test_each_grid_has_48_valid_configurations(name):
    space = paper_grid(name)
    configurations = product(*space.searched.values())
    assert (
        len({space.build(dict(zip(space.searched, c, strict=True))) for c in configurations}) == 48
    )


def test_with_no_budget_it_is_the_twelve_grids_without_reranking():
    plan = plan_for()
    assert (plan.settings.sampler, plan.settings.strengths) == ("grid", 1)
    assert [space.size for space in plan.spaces] == [48] * 12
    assert plan.goal.objectives == ("ndcg", "aplt", "umad")


def test_a_budget_samples_unless_the_grid_is_named():
    assert plan_for(trials="24").settings.sampler == "tpe"
    assert plan_for(time="1h", sampler="grid").settings.sampler == "grid"


def test_under_a_time_budget_only_closed_forms_have_a_limit():
    plan = plan_for(time="1h")
    assert plan.fair
    limited = {space.name for space in plan.spaces if space.limit}
    assert limited == {"rp3beta", "itemknn", "userknn", "gfcf"}
    assert not any(space.limit for space in plan_for(trials="1200").spaces)


def test_set_changes_a_grid_and_other_models_may_join():
    ease, lightgcn = plan_for(models="lightgcn,ease", set=["epochs=5", "dim=64"]).spaces
    assert (lightgcn.size, lightgcn.fixed["epochs"], ease.name) == (16, 5, "ease")


def test_the_papers_objectives_are_measured_whatever_steers():
    assert set(map(str, plan_for(objectives="recall").task.specs)) == {
        "recall",
        "ndcg",
        "aplt",
        "umad",
    }


@pytest.mark.parametrize("flags", [{"models": "lightgnc"}, {"objectives": "ndcg,nope"}])
def test_wrong_names_are_refused(flags):
    with pytest.raises(InputError, match=r"lightgnc|nope"):
        plan_for(**flags)


def test_the_estimate_scales_timed_steps_to_the_grid(monkeypatch):
    clock = iter([0.0, 2.0])
    monkeypatch.setattr(time, "thread_time", lambda: next(clock))
    plan = plan_for(models="bprmf,itemknn", workers="1")
    steps = -(-plan.task.split.train.nnz // 256)
    # Half a second a step at width 128, for 16 configurations at each width.
    days = 16 * (0.25 + 0.5 + 1) * steps * 400 / 86400
    expected = f"{days:.1f} days" if days >= 2 else f"{days * 24:.3g} h"
    assert f"about {expected} of training on 1 core" in estimate.estimate(plan)


def test_every_start_lies_within_its_models_ranges():
    for space in plan_for(time="1h").spaces:
        first = space.defaults()
        assert all(first[key] == value for key, value in space.start.items() if key != "epochs")
