"""Runs whose every value is known, made without training anything."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from tuner.results.goal import Goal
from tuner.results.point import BASELINE, PLAIN, Point, Trial
from tuner.results.result import Result
from tuner.results.space import Space
from tuner.results.stored import StoredRun
from tuner.settings import SearchSettings

NAMES = ("ndcg", "aplt", "umad", "gini")
# Markup of every language that a report is written in.
ODD = "</script><b>x</b>&amp; \"'=1+1 $\\oops$ %{y} {{ 7 }} _#~^"


def point(values, *, tested=True, detailed=True, strength=0.0):
    val = dict(values) | {"seconds": 1.0}
    if detailed:
        val |= {"ndcg_group1": 0.25, "ndcg_group2": 0.5}
        val |= {f"slots_band{band}": (6 - band) / 15 for band in range(1, 6)}
    test = {name: 0.9 * value for name, value in val.items() if tested} | {"seconds": 1.0}
    bounds = {
        f"{end}_{part}_{name}": measured[name] + offset
        for part, measured in (("val", val), ("test", test))
        for name in values
        for end, offset in (("low", -0.01), ("high", 0.03))
        if detailed and name in measured
    }
    reranker = "bonus" if strength else PLAIN
    return Point(0, val, test, {}, reranker, {"strength": strength}, bounds)


def trial(number, model, points, **params):
    return Trial(number, model, params, "complete", 0.0, 1.0, tuple(points))


def failed(number, model, error):
    return Trial(number, model, {"x": number}, "failed", 0.0, 1.0, error=error)


def drawn(trials=12, points=5, *, names=NAMES, models=("ease", "gfcf", "lightgcn"), seed=0, **kind):
    """Trials with random values."""
    values = np.random.default_rng(seed).uniform(0.05, 0.95, (trials, points, len(names))).tolist()
    return [
        trial(
            number,
            models[number % len(models)],
            (
                point(dict(zip(names, row, strict=True)), strength=at / 4, **kind)
                for at, row in enumerate(rows)
            ),
            x=rows[0][0],
            y=number % 5,
        )
        for number, rows in enumerate(values)
    ]


def stored(folder, trials, objectives=NAMES[:2], require=(), *, name="shop", groups=("a", "b")):
    settings = SearchSettings(objectives=objectives, require=require)
    result = Result(Goal.parse(objectives, require, settings.k))
    like = next((each.points[0] for each in trials if each.points), point({"ndcg": 0, "aplt": 0}))
    low = {key: 0.04 for key in like.val if key in (*NAMES, "rmse")}
    base = point(low, tested=len(like.test) > 1, detailed=bool(like.bounds))
    result = result.with_baselines([trial(BASELINE, "popularity", [base])])
    for each in trials:
        result = result.with_finished(each, each.number + 1.0)
    searched = {"x": {"low": 0.0, "high": 1.0, "log": False}, "y": [0, 1, 2, 3, 4]}
    record = {
        "command": "search",
        "settings": settings.model_dump(mode="json"),
        "data": {"name": name, "fingerprint": "f00d", "users": 9, "items": 8, "train_pairs": 30},
        "models": {
            each.model: {
                "name": each.model,
                "source": "gone.py:A",
                "searched": searched,
                "fixed": {},
            }
            for each in trials
        },
        "rerankers": {"bonus": Space.of_rerankers(["bonus"], False)[0].describe()},
        "budget": {"trials": len(trials), "seconds": None},
        "versions": {"python": "3"},
    } | ({"groups": list(groups)} if groups else {})
    Path(folder).mkdir(exist_ok=True)
    return StoredRun(Path(folder), record, result)


def with_today(run, values=None):
    """The run with a system `today`, as --baseline gives one."""
    own, (first,) = run.result.baseline.trial, run.result.trials[0].points[:1]
    today = point(values or {key: 0.5 for key in first.val if key in NAMES})
    result = Result(run.result.goal).with_baselines([own, trial(BASELINE - 1, "today", [today])])
    for each in run.result.trials:
        result = result.with_finished(each, each.number + 1.0)
    return replace(run, result=result)


def changed(point, **parts):
    """With some of its val, test, refit or bounds replaced."""
    return replace(point, **{name: getattr(point, name) | new for name, new in parts.items()})


def fair_run(folder, require=(), *, floor=0.01, groups=("loyal", "new")):
    """Three points. The second closes the gap by lowering groups, and the third fails on test."""

    def at(strength, ndcg, aplt, loyal, new, /, **test):
        values = {"ndcg": ndcg, "aplt": aplt, "umad": loyal - new}
        by_group = {"ndcg_group1": loyal, "ndcg_group2": new, "worst_ndcg": new}
        bounds = {f"noise_{part}_umad": floor for part in ("val", "test")}
        bounds |= {"low_test_ndcg_vs_today": ndcg - 0.46, "high_test_ndcg_vs_today": ndcg - 0.43}
        made = changed(point(values, strength=strength), val=by_group)
        bounds |= {key.replace("val", "test"): x for key, x in made.bounds.items() if "_val" in key}
        return changed(made, test=made.val | test, bounds=bounds)

    points = [
        at(0, 0.6, 0.1, 0.7, 0.5),
        at(1, 0.5, 0.3, 0.52, 0.49),
        at(2, 0.48, 0.6, 0.6, 0.4, ndcg=0.3),
    ]
    return with_today(stored(folder, [trial(0, "ease", points)], NAMES[:3], require, groups=groups))


def odd_run(folder):
    """A run in which every name that a user can choose holds markup."""
    trials = drawn(24, 3, models=(ODD, "ease"))
    trials[0].params[ODD] = ODD
    trials.append(failed(24, ODD, f"Traceback\nValueError: {ODD}"))
    return stored(folder, trials, NAMES[:3], name=ODD, groups=("<i>a</i>&lt;", "10"))


def payload_of(page):
    pattern = r'<script id="payload" type="application/json">(.*?)</script>'
    return json.loads(re.search(pattern, page.read_text("utf-8"), re.DOTALL)[1])


def body_of(page):
    """The page without its scripts."""
    return page.read_text("utf-8").partition("<script")[0]
