"""Prices against SciPy's linear programs, and from a search to the lists that are served."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, sparse

from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run
from tests.search.driving import drive, plan_for
from tuner import load, open_run
from tuner.data import DataOptions
from tuner.data import load as load_data
from tuner.evaluation.task import Task
from tuner.evaluation.trial import retrain
from tuner.results.columns import frame
from tuner.results.space import Space
from tuner_models import model_class, ops
from tuner_models.base import Context
from tuner_models.ops import portable_topk
from tuner_models.rerank.prices import Prices

USERS, ITEMS, K = 60, 40, 4
DATA = "demo:20000"


def gini(exposures):
    x = np.asarray(exposures, float)
    return 1 - np.abs(x[:, None] - x).sum() / (2 * (len(x) - 1) * x.sum())


def optimum(values, owners, gains):
    """Each user takes K items; each owner's listings are split into units of falling worth."""
    count, units = gains.shape
    per_user = sparse.kron(sparse.eye(USERS), np.ones(ITEMS))
    listed = sparse.kron(np.ones(USERS), np.eye(count)[owners].T)
    used = sparse.kron(sparse.eye(count), np.ones(units))
    equal = sparse.bmat([[per_user, None], [listed, -used]])
    costs, totals = -np.r_[values.ravel(), gains.ravel()], np.r_[[K] * USERS, [0] * count]
    return -optimize.linprog(costs, A_eq=equal, b_eq=totals, bounds=(0, 1)).fun


@pytest.mark.parametrize("target", ["gini", "entropy", "coverage"])
@pytest.mark.parametrize("shape", ["dense", "tied", "grouped"])
def test_the_solver_is_within_a_hundredth_of_the_linear_program(target, shape):
    rng = np.random.default_rng(0)
    values = rng.exponential(1, (USERS, ITEMS)) * rng.lognormal(-1, 1, ITEMS)
    if shape == "tied":
        values = values.round() * (rng.random(values.shape) < 0.2) + 0.1 * rng.random(values.shape)
    owners = np.sqrt(np.arange(ITEMS) * 3).astype(int) if shape == "grouped" else np.arange(ITEMS)
    owners = np.unique(owners, return_inverse=True)[1]
    items = torch.arange(ITEMS, dtype=torch.int32).repeat(USERS, 1)
    problem = ops.Problem(items, torch.tensor(values).float(), K, target, torch.tensor(owners))
    levels = torch.arange(USERS * K + 1.0).double()[:, None].expand(-1, owners.max() + 1)
    worth, solution = problem.utility(levels).numpy().T, problem.start
    worth = worth - worth[:, :1]
    for strength in 0.25, 0.5, 1, 2, 4:
        solution = problem.solve(strength, solution)
        priced = values + problem.by_item(solution.prices)[:-1].numpy()
        lists = np.argsort(-priced)[:, :K]
        exposures = np.bincount(owners[lists.ravel()], minlength=len(worth))
        found = np.take_along_axis(values, lists, 1).sum()
        found += strength * worth[np.arange(len(worth)), exposures].sum()
        best = optimum(values, owners, strength * np.diff(worth))
        assert best - 0.01 * abs(best) <= found <= best + 1e-6


def test_the_kernel_and_its_portable_form_agree():
    rng = torch.Generator().manual_seed(0)
    items = torch.rand(50, 30, generator=rng).argsort()[:, :12].int()
    values, prices = torch.rand(50, 12, generator=rng), torch.rand(31, generator=rng)
    items[:9, 3:], values[:9, 3:] = -1, -torch.inf
    from tuner_models.ops import cpu

    found = [
        x.choose(items, values, prices, torch.arange(5).int().repeat(50, 1))
        for x in (cpu, portable_topk)
    ]
    assert found[0][0].equal(found[1][0]) and found[0][1] == pytest.approx(found[1][1])


def curve(data, model, strengths, device="cpu"):
    task = Task(
        load_data(DataOptions(data=data)).split, rerankers=Space.of_rerankers(["prices"], False)
    )
    fit = next(retrain(model_class(model)(), task, Context(device), [0]))
    return [
        point.val | {"seconds": 0}
        for point in fit.at([Prices(strength=each) for each in strengths])
    ]


@pytest.mark.parametrize(
    "data", ["amazon-men", "amazon-boys-girls", "lastfm-hetrec/user_artists.dat"]
)
def test_gini_never_falls_as_the_strength_rises_on_sparse_data(shared, data):
    found = [
        each["gini"] for each in curve(shared / "data" / data, "rp3beta", 0.2 * 2.0 ** np.arange(7))
    ]
    assert found == sorted(found) and found[-1] > 0.55


def test_prices_do_not_depend_on_which_others_were_solved():
    assert curve(DATA, "ease", [0.3, 1.1, 1.2])[2] == pytest.approx(curve(DATA, "ease", [1.2])[0])


def test_cuda_agrees_with_the_cpu(cuda):
    (here,), (there,) = (curve(DATA, "ease", [1.2], device) for device in ("cpu", cuda))
    assert [there["ndcg"], there["gini"]] == pytest.approx([here["ndcg"], here["gini"]], rel=0.03)


@pytest.mark.parametrize(
    ("flags", "used"),
    [
        ({}, ["bonus"]),
        ({"objectives": "ndcg,coverage"}, ["prices"]),
        ({"require": "gini>=0.5"}, ["bonus", "prices"]),
        ({"objectives": "ndcg,gini", "rerankers": "bonus"}, ["bonus"]),
    ],
)
def test_the_objectives_choose_the_rerankers(flags, used):
    assert [each.name for each in plan_for(**flags).task.rerankers if each.limit != 0] == used


def test_only_fits_near_the_front_get_prices_and_they_combine_with_the_bonus(tmp_path):
    flags = {"models": "ease,bprmf", "set": ["epochs=1", "lr=0.0001"], "trials": 2, "strengths": 40}
    result = drive(plan_for(data=DATA, objectives="ndcg,gini,aplt", **flags), tmp_path)
    points = frame(result, result.rows())
    priced = points[points.reranker == "prices"]
    assert set(priced.model) == {"ease"} and priced.tail_bonus.nunique() > 1
    assert (
        priced.val_gini.max()
        > 1.5 * points.query("reranker == 'bonus' and model == 'ease'").val_gini.max()
    )


@pytest.mark.parametrize("refit", [[], ["--refit"]])
def test_served_lists_have_the_exposure_that_the_export_reports(tuner, refit):  # noqa: F811
    items = load_data(DataOptions(data=DATA)).split.items
    brands = pd.Series({item: f"brand {int(int(item[1:]) ** 0.6)}" for item in items}, name="brand")
    brands.rename_axis("item").to_csv("brands.csv")
    flags = {"item_groups": Path("brands.csv").resolve(), "mask_validation": True}
    run = finished_run(
        Path("run"), data=DATA, models="ease", trials=1, objectives="ndcg,provider_gini", **flags
    )
    front = open_run(run).front
    bound = front.val_provider_gini.iloc[len(front) // 2]
    assert bound > front.val_provider_gini[0] + 0.1
    status, output, errors = tuner(
        "export", run, "--out=model", f"--require=provider_gini>={bound}", "--json", *refit
    )
    assert status == 0, errors
    about, model = json.loads(output), load("model")
    assert about["reranker"] == "prices" and (refit or about["reproduced"])
    lists = model.recommend()
    counts = lists.item.value_counts().reindex(model.items, fill_value=0)
    by_brand = counts.groupby(brands).mean()
    assert about["served"]["gini"] == pytest.approx(gini(counts))
    assert about["served"]["provider_gini"] == pytest.approx(gini(by_brand))
    assert about["served"]["provider_coverage"] == (by_brand > 0).sum()
    assert gini(by_brand) >= bound - 1e-6
    one = model.recommend(model.users[7])
    assert list(one.item) == list(lists.item[lists.user == model.users[7]])
    if not refit:
        tuner("recommend", "model", "--part=test", "--out=lists.tsv")
        flags = f"--data={DATA}", "--recs=lists.tsv", "--mask-validation", "--json"
        scored = json.loads(tuner("evaluate", *flags)[1])["test"]
        assert [scored["ndcg"], scored["gini"]] == pytest.approx(
            [about["test"][x] for x in ("ndcg", "gini")]
        )


def test_a_providers_metric_needs_item_groups(tuner):  # noqa: F811
    status, _, errors = tuner("search", "--data=demo:3000", "--objectives=ndcg,provider_gini")
    assert status == 2 and "--item-groups" in errors


@pytest.mark.parametrize("given", ["target=coverage", "strength=1,2"])
def test_settings_that_the_user_fixes_are_kept(given, tmp_path):
    plan = plan_for(objectives="ndcg,gini", models="ease", trials=1, strengths=5, set=[given])
    key = given.partition("=")[0]
    used = {point.reranking[key] for _, point in drive(plan, tmp_path).rows() if point.reranked}
    assert used == ({"coverage"} if key == "target" else {1, 2})
