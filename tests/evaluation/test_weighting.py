"""Time, counts and ratings on a fitted model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from benchmarks.drift import drifting
from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run
from tests.search.driving import drive, plan_for
from tuner import InputError, open_run
from tuner_models import model_class
from tuner_models.base import Context
from tuner_models.scorers import Products
from tuner_models.testing import all_scores, fitted, planted
from tuner_models.weighting import Weighting

TRAIN = planted()[0]
RNG = np.random.default_rng(0)
CTX = Context(
    times=RNG.integers(0, 50, TRAIN.nnz) * 1.0, weights=RNG.integers(1, 9, TRAIN.nnz) * 1.0
)


def dense(values):
    return csr_array((values, TRAIN.indices, TRAIN.indptr), shape=TRAIN.shape).toarray()


@pytest.mark.parametrize("train", [TRAIN, TRAIN.T.tocsr()], ids=["by items", "by users"])
@pytest.mark.parametrize("name", ["ease", "rp3beta", "itemknn", "gfcf"])
def test_a_filter_gives_its_own_scores_for_trains_histories(name, train):
    scorer = fitted(model_class(name)(**{"prune": 0.0} if name == "ease" else {}), train)
    ones = (train > 0).astype(float)
    own, again = (all_scores(x, train.shape[0]) for x in (scorer, scorer.of_histories(ones, "cpu")))
    unseen = ones.toarray() == 0
    np.testing.assert_allclose(again[unseen], own[unseen], atol=2e-4 * np.abs(own).max())


def test_it_follows_its_formula():
    scorer, has = fitted(model_class("itemknn")(), TRAIN), TRAIN.toarray() > 0
    identity = csr_array(np.eye(TRAIN.shape[1]))
    similarity = all_scores(scorer.of_histories(identity, "cpu"), TRAIN.shape[1])
    age = np.where(has, (49 - dense(CTX.times)) / 49, np.inf)
    trend = ((0.5 ** (age / 0.25)).sum(0) + 0.1) / (has.sum(0) + 2)
    x = 0.2 + 0.8 * 0.5 ** ((age - age.min(1, keepdims=True)) / 0.125)
    x *= dense(CTX.weights) ** 0.5 * TRAIN.toarray() ** 2
    expected = x / (x.sum(1) / has.sum(1))[:, None] @ similarity * trend**1.5
    weighting = Weighting(
        trend_power=1.5,
        trend_half_life=0.25,
        history_decay=0.8,
        history_half_life=0.125,
        weight_power=0.5,
        rating_power=2,
    )
    np.testing.assert_allclose(all_scores(weighting.apply(scorer, TRAIN, CTX)), expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["ease", "userknn", "popularity", "lightgcn"])
def test_the_trend_scales_any_models_scores(name):
    kind = model_class(name)
    scorer = fitted(kind(**{"epochs": 1} if "epochs" in kind.model_fields else {}), TRAIN)
    ctx = replace(CTX, times=np.where(TRAIN.indices < 45, -np.inf, CTX.times))
    ratio = all_scores(Weighting(trend_power=1).apply(scorer, TRAIN, ctx)).sum(0) / all_scores(
        scorer
    ).sum(0)
    np.testing.assert_allclose(ratio[:45], 0.1 / ((TRAIN > 0).sum(0)[:45] + 2), rtol=1e-2)


def test_the_trend_scales_a_scorer_of_ones_own():
    class Own(Products):
        pass

    scorer = fitted(model_class("itemknn")(), TRAIN)
    own, usual = (
        Weighting(trend_power=1).apply(x, TRAIN, CTX) for x in (Own(*scorer.chains), scorer)
    )
    np.testing.assert_allclose(all_scores(own), all_scores(usual), rtol=1e-5)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return drifting(tmp_path_factory.mktemp("log") / "log.csv", 30_000)


def test_time_is_found_exported_and_fitted_again_where_popularity_drifts(log, tuner):  # noqa: F811
    flags = {"data": log, "split_by": "global-time", "models": "ease", "trials": 1}
    run = open_run(finished_run(Path("run"), **flags))
    blind = open_run(finished_run(Path("blind"), **flags, set=["trend_power=0", "history_decay=0"]))
    best, baselines = run.front.iloc[0], run.baseline.set_index("model")
    assert "trend_power" not in blind.points and best.trend_power > 0
    assert best.test_ndcg > 1.03 * blind.front.test_ndcg[0]
    assert baselines.val_ndcg["trending"] > 1.2 * baselines.val_ndcg["popularity"]
    about = json.loads(tuner("export", "run", "--out=model", "--json")[1])
    assert about["reproduced"] and about["weighting"]["trend_power"] == best.trend_power
    settings = [
        f"--set={key}={value}" for key, value in (about["params"] | about["weighting"]).items()
    ]
    flags = f"--data={log}", "--split-by=global-time", "--model=ease", f"--strength={best.strength}"
    again = json.loads(tuner("fit", *flags, *settings, "--json")[1])
    assert again["val"]["ndcg"] == pytest.approx(best.val_ndcg)


def test_a_random_split_never_sees_time_and_useless_weights_are_left_out(log, tmp_path):
    noisy = pd.read_csv(log).assign(count=lambda rows: RNG.integers(1, 1000, len(rows)))
    noisy.to_csv(tmp_path / "noisy.csv", index=False)
    plan = plan_for(data=tmp_path / "noisy.csv", weight="count", models="ease", trials=2)
    assert list(plan.task.weighting.searched) == ["weight_power"]
    assert not any(point.weighting for _, point in drive(plan, tmp_path).rows())
    assert "trending" not in [space.name for space in plan_for(data=log).spaces]
    for flags in {"models": "trending"}, {"set": ["trend_power=1"]}, {"set": ["trend_power=1,2"]}:
        with pytest.raises(InputError, match="split by time"):
            plan_for(data=log, **flags)
