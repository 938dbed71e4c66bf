"""Bounds that hold: by confidence on held-out data, and exactly on the lists as served."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.export.runs import finished_run
from tuner import load, open_run
from tuner.data import DataOptions
from tuner.data import load as load_data
from tuner.export.choice import choose, conditions_of
from tuner.results import stored
from tuner.results.uncertainty import deviations

DATA = "demo:20000"


def user_ndcg(lists, part):
    """A plain loop over the users who have items in that part."""
    split, found = load_data(DataOptions(data=DATA)).split, []
    listed = pd.read_csv(lists, sep="\t").groupby("user").item.agg(list)
    truth = getattr(split, part)
    for user, held in zip(
        split.users, np.split(split.items[truth.indices], truth.indptr[1:-1]), strict=True
    ):
        if len(held):
            discounts = 1 / np.log2(np.arange(2, 22))
            found.append(np.isin(listed[user], held) @ discounts / discounts[: len(held)].sum())
    return np.array(found)


@pytest.fixture
def run(tuner):
    tuner("fit", "--data", DATA, "--model=itemknn", "--recs=today.tsv")
    return finished_run(
        Path("run"), data=DATA, models="ease", trials=1, strengths=60, baseline="today=today.tsv"
    )


def exported(tuner, out, *flags):
    status, output, errors = tuner("export", "run", "--out", out, "--json", *flags)
    assert status == 0, errors
    return json.loads(output)


def test_a_baseline_has_its_own_values_and_paired_intervals_as_scipy_gives_them(tuner, run):
    opened = open_run(run)
    assert list(opened.baseline.model) == ["popularity", "today"]
    point = opened.front.iloc[3]
    exported(tuner, "model", "--trial=0", f"--point={point.point}")
    tuner("recommend", "model", "--part=test", "--out=own.tsv")
    own, theirs = user_ndcg("own.tsv", "test"), user_ndcg("today.tsv", "test")
    assert opened.baseline.test_ndcg[1] == pytest.approx(theirs.mean())
    low, high = stats.ttest_rel(own, theirs).confidence_interval()
    ends = [point.low_test_ndcg_vs_today, point.high_test_ndcg_vs_today]
    assert ends == pytest.approx([low, high], abs=0.15 * (high - low))

    result = stored.open_run(run).result
    drawn = deviations(result.front[3].point, "ndcg") - deviations(result.systems[0].point, "ndcg")
    error = stats.sem(user_ndcg("own.tsv", "val") - user_ndcg("today.tsv", "val"))
    assert drawn.std() == pytest.approx(error, rel=0.25)

    flags = "--data", DATA, "--recs=own.tsv", "--baseline=today=today.tsv", "--json"
    scored = json.loads(tuner("evaluate", *flags)[1])
    assert scored["bounds"]["low_test_ndcg_vs_today"] == pytest.approx(ends[0])
    assert min(x["ndcg"] for x in scored["groups"].values()) == pytest.approx(point.test_worst_ndcg)


@pytest.mark.parametrize("metric", ["ndcg", "recall", "group_ndcg"])
def test_more_confidence_gives_up_exposure_for_a_margin(tuner, run, metric):
    require = f"--require={metric}>=0.7*today"
    bold, sure = (exported(tuner, x, require, f"--confidence={x}") for x in ("0.5", "0.99"))
    assert bold["val"]["aplt"] > sure["val"]["aplt"] > open_run(run).front.val_aplt[0]
    theirs = stored.open_run(run).result.systems[0].point.val
    keys = [f"ndcg_group{n}" for n in range(1, 5)] if metric == "group_ndcg" else [metric]
    assert all(bold["val"][key] >= 0.7 * theirs[key] for key in keys)


def test_a_bound_on_the_best_follows_it_through_the_search(tmp_path):
    flags = {"models": "popularity,ease", "trials": 2, "require": "ndcg>=0.8*best"}
    result = stored.open_run(finished_run(tmp_path / "run", data=DATA, **flags)).result
    best = max(point.val["ndcg"] for _, point in result.rows())
    assert {row.trial.model for row in result.front} == {"ease"}
    assert 0.8 * best < result.front[-1].point.val["ndcg"] < 0.9 * best
    assert choose(result, []) == result.front[-1]
    assert choose(result, conditions_of([], 20), by="ndcg") == result.front[0]


@pytest.mark.parametrize("refit", [[], ["--refit"]])
def test_exposure_is_met_by_the_lists_as_served(tuner, run, refit):
    """Serving masks more popular items than validation, so the same strength gives more APLT."""
    point = open_run(run).front.iloc[5]
    about = exported(
        tuner, "model", f"--require=aplt<={point.val_aplt + 1e-9}", "--by=aplt", *refit
    )
    assert about["point"] == point.point and not about["warnings"]
    model = load("model")
    items, _ = model.lists(model.users)
    assert model.tail[items].mean() == pytest.approx(about["served"]["aplt"])
    assert about["served"]["aplt"] <= point.val_aplt + 1e-6
    assert refit or (about["reproduced"] and about["added_strength"] < 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--require=ndcg>=0.9*todya"], "no baseline todya"),
        (["--baseline=today"], "write a name"),
        (["--baseline=best=today.tsv"], "is taken"),
        (["--baseline=today=nowhere"], "Check the path"),
        (["--confidence=95"], "--confidence 95"),
    ],
)
def test_wrong_input(tuner, flags, message):
    status, _, errors = tuner("search", "--data=demo:3000", *flags)
    assert status == 2 and message in errors
