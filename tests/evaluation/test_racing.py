from dataclasses import replace

import numpy as np
import pytest

from tests.search.driving import invoke, plan_for, read_journal
from tuner.evaluation import racing
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.trial import run_trial
from tuner.results.importance import importances
from tuner.search.execution.runner import run_job
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings
from tuner_models import model_class
from tuner_models.base import Context

DATA = "demo:60000"


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("tuner.evaluation.task.SAMPLED_USERS", 1024)
    monkeypatch.setattr(racing, "FEWEST_USERS", 0)


@pytest.mark.parametrize("model", ["itemknn", "gfcf", "ials"])
def test_a_sample_has_the_mean_of_its_users_own_values(model):
    task, ctx = plan_for(data=DATA).task, Context()
    rows = task.sample.rows
    assert 1024 - 64 < len(rows) < task.split.train.shape[0] / 1.5
    fit = Evaluation(next(model_class(model)().fit(task.split.train, ctx)), task, ctx, 0, 0.0)
    _, (items, _) = next(fit.evaluator.lists(fit.candidates, [fit.no_reranking], ["val"]))
    truth, discounts = task.split.val.toarray() > 0, 1 / np.log2(np.arange(2, 22))
    values = [
        truth[row, items[0, row]] @ discounts / discounts[: truth[row].sum()].sum()
        for row in rows
        if truth[row].any()
    ]
    assert fit.on_sample().plain.val["ndcg"] == pytest.approx(np.mean(values), rel=1e-4)


def test_a_fit_is_eliminated_only_behind_both_the_front_and_its_own_model():
    plan = plan_for(data=DATA)

    def raced(known, own):
        given = {"current_front": np.array(known), "leader": racing.weighting.Leader(0.9, {}, own)}
        model = model_class("itemknn")()
        return next(run_trial(model, plan.task, Context(), goal=plan.goal, races=True, **given))

    with pytest.raises(racing.Eliminated):
        raced([[0.9, 1.0]], 0.9)
    assert raced([[0.9, 1.0]], None) and raced([[0.9, 1.0]], 0.001) and raced([[0.9, 0.01]], 0.9)


@pytest.mark.parametrize("flags", [{"objectives": "ndcg,gini"}, {"objectives": "ndcg,umad"}])
def test_what_a_sample_cannot_estimate_is_not_raced(flags):
    plan = plan_for(**flags)
    assert not racing.applies(plan.task, plan.goal, "cpu")


def test_racing_keeps_the_front_and_its_estimates_outlast_a_resume(tmp_path):
    def searched(name, work):
        flags = {"models": "rp3beta", "sampler": "random", "trials": 14, "set": ["rating_power=0"]}
        return invoke(plan_for(data=DATA, out=tmp_path / name, **flags), work=work)

    study = searched("raced", run_job)
    whole = searched("whole", lambda job, *rest: run_job(replace(job, races=False), *rest))
    out = {trial.number: trial for trial in study.result.trials if trial.estimates}
    assert out and all(x.status == "complete" and not x.points for x in out.values())
    assert study.result.hypervolume() == pytest.approx(whole.result.hypervolume(), rel=0.005)
    assert importances(study.result, study.plan.spaces)
    plan = prepare_resume(ResumeSettings(run=tmp_path / "raced", trials=15))
    assert len(invoke(plan, work=run_job).result.having("complete")) == 15
    _, stored = read_journal(tmp_path / "raced/study.journal")
    assert all(list(stored[n].estimates) == trial.estimates for n, trial in out.items())
