"""What a search says about its own figures."""

import csv
import io
from dataclasses import replace

import pytest

from tests.search.driving import drive, in_this_process, plan_for, toys
from tuner.results.importance import importances
from tuner.results.point import Point
from tuner.search.job import Outcome
from tuner.search.retrain import reseeded, reseeding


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
        return {
            seed: sorted(float(row["val_ndcg"]) for row in rows if row["seed"] == str(seed))
            for seed in (first_seed, first_seed + 1)
        }

    recorded = sorted(row.point.val["ndcg"] for row in result.front)
    again = retrained(2)
    assert len(again[2]) == len(again[3]) == len(recorded) and recorded != again[2] != again[3]
    assert "standard deviation" in lines[-1]
    assert retrained(1) == {1: recorded, 2: again[2]}  # the search's own seed gives its own values
