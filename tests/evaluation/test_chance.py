"""A difference within chance earns no place on a front, and a real one does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.trust import planted
from tests.search.driving import drive, plan_for
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Point, Row, Trial
from tuner.results.uncertainty import KEPT, encode
from tuner_metrics import pareto

FLAGS = {"objectives": "ndcg,aplt,umad", "models": "ease,rp3beta", "trials": 2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return planted(tmp_path_factory.mktemp("planted"), 40_000)


def test_a_planted_gap_is_closed_on_test_too(files, tmp_path):
    result = drive(plan_for(**files, **FLAGS), tmp_path)
    val, test = ([getattr(x.point, part)["umad"] for x in result.front] for part in ("val", "test"))
    assert not result.shows_no_gap and stats.spearmanr(val, test).statistic > 0.8
    levelled = [x.point for x in result.front if x.point.reranking["strength_group"]]
    assert min(point.test["umad"] for point in levelled) < test[0] / 2
    for point in levelled:  # the erratic group is the first, and the worst served
        assert point.reranking["strength_group"][0] == point.strength
    for _, point in result.front:
        assert point.bounds["low_test_umad"] <= point.test["umad"] <= point.bounds["high_test_umad"]


@pytest.mark.parametrize("seed", range(2))
def test_with_shuffled_groups_no_point_gives_up_accuracy_for_umad(files, seed, tmp_path):
    groups = pd.read_csv(files["groups"])
    groups["group"] = np.random.default_rng(seed).integers(4, size=len(groups))
    groups.to_csv(path := Path(tmp_path, "shuffled.csv"), index=False)
    result = drive(plan_for(data=files["data"], groups=path, **FLAGS), tmp_path / "run")
    values = [[point.val["ndcg"], point.val["aplt"]] for _, point in result.front]
    assert result.shows_no_gap and pareto.front(values, [True, True]).all()
    assert not any(point.reranking["strength_group"] for _, point in result.rows())


def test_only_a_paired_difference_beyond_chance_keeps_a_less_accurate_point():
    rng, goal = np.random.default_rng(0), Goal(("ndcg", "worst_ndcg"), discounts_chance=True)
    shared = rng.normal(0, 0.05, KEPT)  # what the users' luck does to all points alike

    def row(ndcg, worst):
        draws = {"worst_ndcg": encode(shared + rng.normal(0, 0.001, KEPT))}
        point = Point(0, {"ndcg": ndcg, "worst_ndcg": worst}, {}, draws=draws)
        return Row(Trial(0, "ease", {}, "complete", 0, 0, (point,)), point)

    rows = [row(0.3, 0.2), row(0.29, 0.203), row(0.28, 0.206), row(0.27, 0.207)]
    assert front.significant(goal, rows) == (rows[0], rows[2])
