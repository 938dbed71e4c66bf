import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.driving import carry_out, plan_for, pretend, toys
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.results.result import Snapshot
from tuner.search.execution.runner import run_job
from tuner.search.recording.folder import RunFolder
from tuner.search.resume import prepare_resume
from tuner.search.strategy.stopping import has_stalled, may_reach
from tuner.search.study import CONVERGED, Study
from tuner.settings import ResumeSettings

GOAL = Goal(("ndcg", "aplt"))


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """A plan's time passes only as a test says."""
    now = time.time()
    monkeypatch.setattr("tuner.search.plan.time", SimpleNamespace(time=lambda: now))


def point(epoch, ndcg, aplt=0.5, reranker="none"):
    return Point(epoch, {"ndcg": ndcg, "aplt": aplt}, {}, reranker=reranker)


@pytest.mark.parametrize(
    ("curve", "aplt", "reaches"),
    [
        ([0.10, 0.12, 0.13], 0.5, False),  # tends to 0.14
        ([0.10, 0.14, 0.17], 0.5, True),  # passes 0.2 within four doublings
        ([0.01, 0.02, 0.04], 0.5, True),  # still gathering pace
        ([0.05, 0.04, 0.03], 0.5, True),  # some models get worse before they learn
        ([0.10, 0.12], 0.5, True),
        ([0.10, 0.12, 0.13], 0.8, True),  # extends the front in another objective
    ],
)
def test_a_training_goes_on_while_its_curve_may_reach_the_front(curve, aplt, reaches):
    points = [point(2**at, value, aplt) for at, value in enumerate(curve)]
    assert may_reach(GOAL, np.array([[0.2, 0.5]]), points, 64) == reaches


def test_a_falling_error_is_extrapolated_downwards():
    goal = Goal(("rmse",), scales=(2.0,))
    points = [Point(2**at, {"rmse": x}, {}) for at, x in enumerate([1.2, 1.0, 0.9])]
    assert may_reach(goal, np.array([[0.85]]), points, 64)
    assert not may_reach(goal, np.array([[0.75]]), points, 64)


points_of_an_epoch = st.lists(st.tuples(*[st.integers(1, 4)] * 2, st.sampled_from(["none", "x"])))


@given(points_of_an_epoch, points_of_an_epoch)
def test_thinning_keeps_a_trials_own_front_and_its_learning_curve(first, second):
    earlier, new = [point(1, *x) for x in first], [point(2, *x) for x in second]
    kept = front.thinned(GOAL, earlier, new)
    assert [x for x in kept if not x.reranked] == [x for x in new if not x.reranked]
    before, after = (front.joined(GOAL, np.empty((0, 2)), [*earlier, *x])[0] for x in (new, kept))
    assert np.array_equal(before, after)


def test_thinning_drops_dominated_rerankings_unless_there_are_constraints():
    earlier, new = [point(1, 0.2, 0.7)], (point(2, 0.1), point(2, 0.1, 0.6, "bonus"))
    assert front.thinned(GOAL, earlier, new) == new[:1]
    assert front.thinned(Goal.parse(["ndcg", "aplt"], ["gini>=0.1"], 20), earlier, new) == new


def test_a_bound_on_accuracy_spares_a_training():
    points = [point(2**at, value) for at, value in enumerate([0.10, 0.12, 0.13])]
    goal = Goal.parse(["ndcg", "aplt"], ["ndcg>=0.1"], 20)
    assert may_reach(goal, np.array([[0.2, 0.5]]), points, 64)


@pytest.mark.parametrize(
    ("growth", "trials", "budget", "stalled"),
    [(0.0, 60, 90, True), (0.001, 60, 90, False), (0.0, 30, 60, False), (0.0, 60, 600, False)],
)
def test_a_search_has_stalled_when_its_latter_half_gained_nothing(growth, trials, budget, stalled):
    history = [Snapshot(0, 1 + growth * n, n, (0, 0)) for n in range(1, trials + 1)]
    assert has_stalled(history, budget) == stalled


def a_second_a_trial(plan, work=pretend):
    with closing(RunFolder(plan)) as folder:
        study = Study(plan, folder.journal, lambda result: None)
        while plan.spent < 80 and (job := study.ask(1)):
            plan.waits.append(-1.0)
            carry_out(study, job, work)
        return study.close()


def level(job, task, device):
    return pretend(replace(job, source="popularity"), task, device)


def test_only_a_search_with_no_budget_ends_when_its_front_stops_moving(tmp_path):
    flags = {"models": toys("Bowl"), "out": tmp_path / "run"}
    result = a_second_a_trial(plan_for(**flags), level)
    assert result.reason == CONVERGED and 30 < len(result.trials) < 50
    again = a_second_a_trial(prepare_resume(ResumeSettings(run=flags["out"])), level)
    assert again.reason == CONVERGED and len(again.trials) == len(result.trials)
    longer = a_second_a_trial(prepare_resume(ResumeSettings(run=flags["out"], time="90")), level)
    assert len(longer.trials) > 60


def test_a_trial_that_moves_a_stalled_front_keeps_the_search_going(tmp_path):
    flags = {"models": toys("Bowl"), "out": tmp_path / "first"}
    last = len(a_second_a_trial(plan_for(**flags), level).trials) - 1

    def late_gain(job, *rest):
        return (pretend if job.number >= last else level)(job, *rest)

    result = a_second_a_trial(plan_for(**flags | {"out": tmp_path / "second"}), late_gain)
    assert len(result.trials) > last + 20


def test_a_stalled_search_tries_a_blend_before_it_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.search.strategy.policy.has_stalled", lambda x, _: len(x) > 3)
    monkeypatch.setattr("tuner.search.strategy.blending.WEAKEST", 0)
    plan = plan_for(models="itemknn,rp3beta", out=tmp_path / "run")
    result = a_second_a_trial(plan, run_job)
    assert result.reason == CONVERGED and result.trials[-1].model == "blend"


def test_the_strongest_model_goes_first_and_a_costly_one_before_time_runs_out(tmp_path):
    plan = plan_for(time="1000", blend=False)
    study, tried = Study(plan, tmp_path / "journal", lambda result: None), []
    study._policy._entry["lightgcn"], study._policy._least["lightgcn"] = 1e9, 100.0

    def run(jobs):
        for _ in range(jobs):
            tried.append((job := study.ask(1)).source)
            carry_out(study, job, pretend)

    run(30)
    assert tried[1] == "ease" and "lightgcn" not in tried
    plan.waits.append(-850)
    run(1)
    assert tried[-1] == "lightgcn"
