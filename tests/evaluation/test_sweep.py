from itertools import compress

import numpy as np
import pytest

from tuner.data import DataOptions, load, read_recs
from tuner.evaluation.task import Task
from tuner.evaluation.trial import fit_once, run_trial
from tuner.results import front
from tuner.results.goal import Goal
from tuner_metrics import pareto
from tuner_models import model_class
from tuner_models.base import Context
from tuner_models.rerank.bonus import Bonus

EASE = model_class("ease")()


@pytest.fixture(scope="module")
def split():
    return load(DataOptions(data="demo:20000")).split


def curve(split, objectives, require=(), current_front=None, model=EASE):
    goal = Goal.parse(objectives.split(","), require, 20)
    task = Task(split, tuple(goal.metrics))
    *_, points = run_trial(
        model, task, Context(), strengths=24, goal=goal, current_front=current_front
    )
    return goal, points


def test_further_strengths_go_where_the_front_has_a_gap(split):
    goal, alone = curve(split, "ndcg,aplt")
    coarse = len(curve(split, "ndcg,aplt", current_front=np.ones((1, 2)))[1])
    assert len(alone) == 24 and coarse <= 9

    top = alone[-1].val["aplt"]
    _, points = curve(split, "ndcg,aplt", current_front=np.array([[1.0, top / 2]]))
    below = [sum(p.val["aplt"] < 0.45 * top for p in each) for each in (points, alone)]
    assert len(points) == 24 and below[0] < below[1], below
    assert pareto.front(front.matrix(goal, points), goal.maximise).sum() > coarse


def test_strengths_close_in_on_a_constraint(split):
    goal, points = curve(split, "ndcg", ["aplt>=0.6"])
    assert min(point.val["aplt"] for point in goal.feasible(points)) < 0.61


def test_strengths_by_group_close_the_gap_and_are_reproduced(split, tmp_path):
    goal, points = curve(split, "ndcg,aplt,umad")
    plain, levelled = points[0], [point for point in points if point.reranking["strength_group"]]
    useful = [point for point in levelled if point.val["ndcg"] > 0.6 * plain.val["ndcg"]]
    best = min(useful, key=lambda point: point.val["umad"])
    assert len(points) <= 24 and best.val["umad"] < plain.val["umad"] / 2
    groups = [value for name, value in best.val.items() if name.startswith("ndcg_group")]
    assert min(groups) == best.val["worst_ndcg"] and len(groups) == len(
        best.reranking["strength_group"]
    )

    task = Task(split, tuple(goal.metrics))

    def lists(**strengths):
        recs = tmp_path / "recs.tsv"
        point = fit_once(
            EASE, task, Context(), pick_epoch=False, recs=recs, reranker=Bonus(**strengths)
        )
        return point, read_recs(recs, split, 20)[0]

    again, mixed = lists(**best.reranking)
    assert again.val["umad"] == pytest.approx(best.val["umad"])
    for group, strength in enumerate(best.reranking["strength_group"]):
        members = task.groups == group
        assert (mixed[members] == lists(strength=strength)[1][members]).all()


def test_exactly_the_points_that_extend_the_front_get_bounds(split):
    goal, points = curve(split, "ndcg,aplt,umad")
    on_front = pareto.front(front.matrix(goal, points), goal.maximise)
    assert ["low_val_ndcg" in point.bounds for point in points] == on_front.tolist()
    for point in compress(points, on_front):
        assert point.bounds["low_test_ndcg"] <= point.test["ndcg"] <= point.bounds["high_test_ndcg"]
        assert point.bounds["noise_val_umad"] > 0


def test_rating_errors_get_intervals(split):
    _, (point,) = curve(split, "rmse", model=model_class("biases")())
    low, high = point.bounds["low_test_rmse"], point.bounds["high_test_rmse"]
    assert 0.9 * point.test["rmse"] < low < point.test["rmse"] < high < 1.1 * point.test["rmse"]
