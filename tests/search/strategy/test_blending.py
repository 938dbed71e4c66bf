"""A blend, from the choice of its members to its export."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.search.driving import DATA, carry_out, plan_for
from tuner import load, open_run
from tuner.evaluation.blending import greedy_weights
from tuner.evaluation.trial import points_again
from tuner.export.build import export
from tuner.export.options import ExportSettings
from tuner.results.point import Point
from tuner.search.execution.runner import run_job
from tuner.search.job import Outcome
from tuner.search.recording.folder import RunFolder
from tuner.search.resume import prepare_resume
from tuner.search.strategy import blending
from tuner.search.study import Study
from tuner.settings import ResumeSettings
from tuner_models import ops
from tuner_models.base import Context
from tuner_models.blend import Blend
from tuner_models.scorers import Products


def test_weights_favour_fits_that_know_different_things_whatever_their_scale():
    task, rng = plan_for().task, np.random.default_rng(0)
    users, items = task.split.train.shape
    truth = task.split.val.toarray()[:, :items] > 0

    def scorer(signal, scale):
        table = scale * (signal * truth + rng.normal(size=truth.shape))
        return Products([ops.dense(np.eye(users), "cpu"), ops.dense(table, "cpu")])

    first, second, noise = greedy_weights([scorer(1, 1), scorer(1, 100), scorer(0, 1)], task, "cpu")
    assert 0.4 < 100 * second / first < 2.5 and noise < first / 3


def test_a_blend_comes_after_a_third_of_the_time_and_again_only_if_a_member_has_improved(tmp_path):
    plan, ndcg = plan_for(models="itemknn,rp3beta", time="1000"), 0.5
    study = Study(plan, tmp_path / "journal", lambda result: None)

    def work(job, task, device):
        values = {"ndcg": ndcg, "aplt": 0.5}
        return Outcome(0.0, 1.0, (Point(0, values, values),))

    def blends_after(seconds):
        plan.waits.append(-seconds)
        for _ in range(4):
            carry_out(study, study.ask(1), work)
        return sum(trial.model == "blend" for trial in study.result.trials)

    assert [blends_after(each) for each in (300, 40, 600)] == [0, 1, 1]
    ndcg = 0.6
    assert blends_after(0) >= 2


def searched(folder, monkeypatch, models, significant, finish=True):
    """Each model once, and then the clock is near the end."""
    monkeypatch.setattr("tuner.evaluation.weighting.SIGNIFICANT", significant)
    monkeypatch.setattr("tuner.evaluation.trial.greedy_weights", lambda *_: [1.0, 0.5, 0.25])
    monkeypatch.setattr(blending, "WEAKEST", 0)
    plan = plan_for(models=models, time="1000", out=folder, set=["epochs=2"])
    with closing(RunFolder(plan)) as record:
        study = Study(plan, record.journal, lambda result: None)
        for _ in range(4):
            carry_out(study, study.ask(1), run_job)
        plan.waits.append(-930)
        job = study.ask(1)
        assert job.source == "blend"
        if finish:
            carry_out(study, job, run_job)
            assert study.ask(1).source != "blend"
        record.write(study.close())
    return plan, open_run(folder), study.result


def test_a_blend_that_gains_is_recorded_exported_and_served(tmp_path, monkeypatch):
    plan, run, result = searched(tmp_path / "run", monkeypatch, "ease,chebycf,lightgcn", -1e9)
    (trial,) = [each for each in result.trials if each.model == "blend"]
    assert len(trial.points) > 5 and "ease.l2" in run.points
    (again,), _ = points_again(Blend(**trial.params), plan.task, Context(), trial.points[3:4])
    assert again.val["ndcg"] == pytest.approx(trial.points[3].val["ndcg"])

    about = export(ExportSettings(run=run.path, trial=trial.number, point=3, out=tmp_path / "m"))
    assert about["reproduced"] and json.loads(json.dumps(about))["model"] == "blend"
    model = load(tmp_path / "m")
    assert len(model.recommend(history={"new": model.items[:3].tolist()})) == 20
    assert len(model.similar(model.items[0]))


def test_a_blend_within_chance_has_no_points(tmp_path, monkeypatch):
    _, run, result = searched(tmp_path / "run", monkeypatch, "ease,gfcf,ials", 1e9)
    assert [x.status for x in result.trials if x.model == "blend"] == ["complete"]
    assert "blend" not in set(run.points.model)


def test_an_unfinished_blend_is_resumed(tmp_path, monkeypatch):
    searched(tmp_path / "run", monkeypatch, "ease,gfcf,ials", -1e9, finish=False)
    plan = prepare_resume(ResumeSettings(run=tmp_path / "run"))
    study = Study(plan, tmp_path / "run/study.journal", lambda result: None)
    carry_out(study, study.ask(1), run_job)
    assert study.result.trials[-1].model == "blend" and study.result.trials[-1].points


def test_only_a_time_budget_has_one():
    assert blending.is_wanted(plan := plan_for(data=DATA))
    assert not blending.is_wanted(replace(plan, fair=True))
    for flags in {"trials": 9}, {"blend": False}, {"objectives": "ndcg,sparsity"}:
        assert not blending.is_wanted(plan_for(**flags))
