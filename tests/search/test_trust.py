"""What a search says about its own figures."""

import csv
import io
from dataclasses import replace

import pytest

from tests.search.driving import DATA, drive, in_this_process, invoke, plan_for, toys
from tuner import open_run
from tuner.evaluation import single
from tuner.results.importance import importances
from tuner.results.point import Point
from tuner.search.execution.runner import run_job
from tuner.search.job import Outcome
from tuner.search.resume import prepare_resume
from tuner.search.retrain import refits, refitting, reseeded, reseeding
from tuner.settings import FitSettings, ResumeSettings


def two_causes(job, task, device):
    x, y = job.params.get("x", 0.5), job.params.get("y", 0.5)
    val = {"ndcg": x, "umad": y}
    return Outcome(0.0, 1.0, (Point(0, val, {"ndcg": x / 2, "umad": y}),))


@pytest.fixture
def caused(tmp_path):
    plan = plan_for(models=toys("Bowl"), objectives="ndcg,umad", sampler="random", trials=60)
    return plan, drive(plan, tmp_path, two_causes)


def test_each_objective_is_put_down_to_its_own_hyperparameter(caused):
    plan, result = caused
    shares = {
        (each.objective, each.parameter): each.share for each in importances(result, plan.spaces)
    }
    assert shares["ndcg", "x"] > 0.8 and shares["umad", "y"] > 0.8
    assert not importances(replace(result, trials=result.trials[:5]), plan.spaces)


def test_the_front_of_validation_is_measured_on_test(caused):
    _, result = caused
    assert result.hypervolume("test") == pytest.approx(result.hypervolume() / 2)


def test_retraining_repeats_each_point_under_other_seeds(tmp_path):
    plan = plan_for(models="bprmf", set=["epochs=4"], trials=1, retrain=2, seed=1)
    result, lines = drive(plan, tmp_path), []

    def retrained(first_seed):
        settings = plan.settings.model_copy(update={"seed": first_seed - 1})
        jobs = in_this_process(reseeding(replace(plan, settings=settings), result))
        text = reseeded(jobs, result.goal, lines.append)
        rows = list(csv.DictReader(io.StringIO(text)))
        assert {int(row["point"]) for row in rows} == {row.place for row in result.front}
        return {
            seed: sorted(float(row["val_ndcg"]) for row in rows if row["seed"] == str(seed))
            for seed in (first_seed, first_seed + 1)
        }

    recorded = sorted(row.point.val["ndcg"] for row in result.front)
    again = retrained(2)
    assert len(again[2]) == len(again[3]) == len(recorded) and recorded != again[2] != again[3]
    assert "standard deviation" in lines[-1]
    assert retrained(1) == {1: recorded, 2: again[2]}  # the search's own seed gives its own values


def test_a_refit_measures_the_same_test_pairs_with_validation_in_train(tmp_path):
    plan = plan_for(models="ease", trials=1, refit=True, out=tmp_path / "run")
    study = invoke(plan, work=run_job)
    study.close()
    study.keep_refits(refits(in_this_process(refitting(plan, study.result)), print))
    trial, plain = study.result.front[0]
    same = [f"{key}={value}" for key, value in (trial.params | plain.weighting).items()]
    whole = FitSettings(data=DATA, model="ease", validation=False, set=same)
    settings = whole.model_copy(update={"strength": plain.strength})
    assert plain.refit["ndcg"] == pytest.approx(single.fit(settings).point.test["ndcg"], rel=1e-3)
    assert open_run(tmp_path / "run").front.refit_test_ndcg[0] == plain.refit["ndcg"]
    assert study.result.baseline.point.refit and not refitting(plan, study.result).requests
    resumed = prepare_resume(ResumeSettings(run=tmp_path / "run"))
    assert resumed.refit_task and not refitting(resumed, invoke(resumed).close()).requests
