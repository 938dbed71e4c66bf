from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.search.driving import drive, invoke, plan_for, pretend, read_journal, toys
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.results.space import Space
from tuner.search.job import Outcome
from tuner.search.resume import prepare_resume
from tuner.search.strategy.halving import Halving, Standing, last_survives
from tuner.search.study import Study
from tuner.settings import ResumeSettings
from tuner_models import model_class
from tuner_models.base import Shape

GOAL = Goal(("ndcg", "umad", "aplt"))
point = st.tuples(*[st.integers(0, 9)] * 3)
rungs = st.lists(st.lists(point, min_size=1, max_size=3), min_size=2, max_size=9)


def survives(trials, units=1.0, goal=GOAL):
    return last_survives([Standing(np.array(each) * units, 0.0) for each in trials], goal)


@given(rungs, st.tuples(*[st.sampled_from([1e-6, 0.3, 1.0, 7e5])] * 3))
def test_rescaling_an_objective_changes_no_decision(trials, units):
    assert survives(trials) == survives(trials, np.array(units))


@given(rungs, st.sampled_from([(10, 99, 0), (0, -1, 0), (0, 99, 10)]))
def test_the_best_on_one_objective_survives_however_bad_on_the_others(trials, lopsided):
    assert survives([*trials, [lopsided]])


@given(rungs)
def test_a_trial_that_all_others_dominate_is_stopped(trials):
    assert not survives([*trials, [(-1, 10, -1)]])


def test_of_two_undominated_trials_the_one_with_more_spread_goes_on():
    wide, narrow, ends = [(8, 2), (6, 6), (2, 8)], [(7, 3)], [(9, 0), (0, 9)]
    assert survives([ends, narrow, wide], goal=Goal(("ndcg", "aplt")))
    assert not survives([ends, wide, narrow], goal=Goal(("ndcg", "aplt")))


def test_nearness_to_feasible_comes_first():
    none, good = np.empty((0, 1)), Standing(np.ones((1, 1)), 0.0)
    assert last_survives([Standing(none, 0.5), Standing(none, 0.2)], Goal(("ndcg",)))
    assert not last_survives([good, Standing(none, 0.2)], Goal(("ndcg",)))


@pytest.mark.parametrize("most", [1, 3, 10])
def test_costly_settings_are_judged_at_earlier_epochs(most):
    halving, kind = Halving(Shape(4000, 18000, 40000)), model_class("lightgcn")
    cheap = halving.admit(0, kind(dim=32, layers=1), most)
    costly = halving.admit(1, kind(dim=256, batch=512), most)
    assert cheap[-1] == costly[-1] == 200 and max(len(cheap), len(costly)) <= most
    assert most < 10 or costly[0] == 1 < cheap[0]


def learning(job, task, device):
    """The greater x is, the worse the start and the better the end."""
    if job.number < 0:
        yield pretend(job, task, device)
        return
    x = job.params["x"]
    for step, epoch in enumerate(job.evaluations):
        value = step + 1 + (x if step >= 2 else -x)
        val = {"ndcg": value, "aplt": value}
        yield Outcome(0.0, 1.0, (Point(epoch, val, val),), last=epoch == 1000)


def test_a_short_training_on_large_data_is_evaluated_once():
    model = model_class("ials")()
    assert Halving(Shape(30_000, 40_000, 800_000)).admit(0, model, 6) == (8,)
    assert len(Halving(Shape(1000, 2000, 80_000)).admit(0, model, 6)) > 1


def test_most_trials_are_stopped_but_not_every_slow_starter(tmp_path):
    result = drive(plan_for(models=toys("Slope"), sampler="random", trials=60), tmp_path, learning)
    assert len(result.having("complete")) == 60 and all(trial.points for trial in result.trials)
    assert sum(trial.halted for trial in result.trials) > 30
    assert result.front[0].trial.params["x"] > 0.8 and result.front[0].point.epoch == 1000


def test_a_resumed_search_remembers_its_rungs(tmp_path):
    def worse(job, task, device):
        return learning(type(job)(**vars(job) | {"params": {"x": 0.99}}), task, device)

    invoke(plan_for(models=toys("Slope"), trials=1, out=tmp_path / "run"), work=learning)
    plan = prepare_resume(ResumeSettings(run=tmp_path / "run", trials=2))
    assert [trial.halted for trial in invoke(plan, work=worse).result.trials] == [False, True]


def test_a_grid_trains_in_full_unless_asked():
    assert not plan_for(sampler="grid", models="ease").settings.halving
    assert plan_for(sampler="grid", models="ease", halving=True).settings.halving


def test_a_running_trial_is_on_the_front_and_keeps_its_points_when_stopped(tmp_path):
    study = Study(plan_for(models=toys("Slope")), tmp_path / "journal", lambda result: None)
    for job in study.ask(2), study.ask(2):
        study.tell(job.number, next(learning(job, None, "cpu")))
    assert len(study.result.front) == 1 and not study.result.trials
    (stopped,) = study.close("interrupted").trials
    assert stopped.status == "stopped" and study.result.front[0].point is stopped.points[0]


def test_a_trial_that_fails_keeps_the_epochs_before_its_error(tmp_path):
    study = Study(plan_for(models=toys("Slope")), tmp_path / "journal", lambda result: None)
    for job in study.ask(2), study.ask(2):
        study.tell(job.number, next(learning(job, None, "cpu")))
    study.tell(0, Outcome(0.0, 1.0, error="diverged"))
    (stored,) = read_journal(tmp_path / "journal")[1]
    assert (stored.status, stored.error) == ("failed", "diverged")
    assert [row.point for row in study.result.front] == list(stored.points) != []


@pytest.mark.parametrize(("quality", "least", "most"), [(1.0, 0.25, 0.75), (0.5, 0.0, 0.15)])
def test_time_goes_to_models_near_the_front_whatever_a_trial_costs(quality, least, most, tmp_path):
    def work(job, task, device):
        slow = job.source.endswith("Slope")
        val = dict.fromkeys(["ndcg", "aplt"], quality if slow else 1.0)
        return Outcome(0.0, 10.0 if slow else 1.0, (Point(0, val, val),))

    plan = plan_for(
        [Space.of(toys(name)) for name in ("Bowl", "Slope")], trials=100, time="1h", sampler="nsga2"
    )
    seconds = Counter()
    for trial in drive(plan, tmp_path, work).trials:
        seconds[trial.model] += trial.seconds
    assert least < seconds["Slope"] / seconds.total() < most


@pytest.mark.parametrize(("flags", "least", "most"), [({}, 9, 12), ({"equal": True}, 20, 20)])
def test_a_named_model_gets_a_fair_share_of_trials_however_slow_and_poor(
    flags, least, most, tmp_path
):
    trials = drive(
        plan_for(models=toys("Bowl", "Slope"), trials=40, **flags), tmp_path, pretend
    ).trials
    assert least <= sum(trial.model == "Slope" for trial in trials) <= most


@pytest.mark.parametrize(("models", "among_the_first"), [((), False), (("ease", "dgcf"), True)])
def test_a_costly_model_waits_unless_it_was_named(models, among_the_first, tmp_path):
    plan = plan_for(data="demo:30000", models=models, time="1h")
    study, tried = Study(plan, tmp_path / "journal", lambda result: None), []
    for _ in range(len(plan.spaces) + 1):
        tried.append((job := study.ask(1)).source)
        study.tell(job.number, Outcome(0.0, 0.1, pretend(job, None, "cpu").points))
    assert ("dgcf" in tried) == among_the_first


def test_tpe_keeps_learning_past_its_window(tmp_path, monkeypatch):
    for name, value in ("WINDOW", 70), ("BEST", 15), ("LATEST", 45):
        monkeypatch.setattr(f"tuner.search.strategy.sampling.{name}", value)
    plan = plan_for(models=toys("Bowl"), trials=110, require=["gini>=0.1"], out=tmp_path / "run")
    late = invoke(plan).result.trials[85:]  # random draws would miss x by 0.25
    assert len(late) == 25 and np.median([abs(trial.params["x"] - 0.7) for trial in late]) < 0.18
