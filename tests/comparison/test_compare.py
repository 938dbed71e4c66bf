import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.drift import drifting
from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run, shop
from tests.search.driving import in_this_process
from tuner.comparison.statistics import Entry, holm, summarise
from tuner.tracking import store


def entry(name, users):
    return Entry(name, {}, [{"m": each.mean()} for each in users], [{"m": each} for each in users])


@pytest.mark.parametrize(("seeds", "luck"), [(1, 0), (3, 0), (3, 0.05)])
def test_equal_models_differ_no_more_often_than_the_level(seeds, luck):
    """`luck` is what a seed gives to all users at once."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(400):
        shared = rng.exponential(0.2, 300) * (rng.random(300) < 0.5)
        entries = [
            entry(name, shared + rng.normal(0, 0.1, (seeds, 300)) + rng.normal(0, luck, (seeds, 1)))
            for name in "ab"
        ]
        found += summarise(entries, entries[0], ["m"], 0.05)[1]["significant"]
    assert found <= stats.binom.ppf(0.95, 400, 0.05)


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_it_agrees_with_scipy_on_the_values_that_it_writes(tuner, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tuner.search.run.import_workers", lambda plan: None)
    monkeypatch.setattr("tuner.search.run.run_on_workers", in_this_process)
    shop().to_csv("shop.csv", index=False)
    tuner("fit", "--data=shop.csv", "--model=itemknn", "--recs=today.tsv")
    flags = {"models": "ease,bprmf", "set": ["epochs=3"], "baseline": "to_day=today.tsv"}
    finished_run(Path("run"), data="shop.csv", trials=2, **flags)
    files = "--latex=table.tex", "--per-user=users.csv"
    found = json.loads(
        tuner("compare", "run", "--seeds=2", "--against=to_day", "--json", *files)[1]
    )
    rows = pd.DataFrame(found["rows"]).set_index(["name", "metric"])
    assert rows.seeds.xs("ndcg", level=1).to_dict() == {
        "ease": 1,
        "bprmf": 2,
        "popularity": 1,
        "to_day": 1,
    }
    users = pd.read_csv("users.csv", keep_default_na=False).set_index(["model", "user"])
    for (name, metric), row in rows.drop("to_day").iterrows():
        own, theirs = users[metric][name], users[metric]["to_day"]
        assert row["mean"] == pytest.approx(own.mean())
        assert row.p == pytest.approx(stats.ttest_rel(own, theirs).pvalue) and row.p_holm >= row.p
    assert rows.deviation["bprmf", "ndcg"] > 0 and rows.significant["popularity", "ndcg"]
    assert r"to\_day" in Path("table.tex").read_text()
    assert "'=HYPERLINK" in Path("users.csv").read_text()
    assert "p (Holm)" in tuner("compare", "run", "--seeds=1")[1]
    assert tuner("compare", "run", "--against=eas")[0] == 2


def test_a_split_by_time_is_compared_as_it_would_be_served(tuner, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tuner.search.run.import_workers", lambda plan: None)
    monkeypatch.setattr("tuner.search.run.run_on_workers", in_this_process)
    for name, value in (store.ENVIRONMENT | store.DEFAULTS).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://")
    flags = f"--data={drifting(Path('log.csv'), 8000)}", "--split-by=global-time", "--models=ease"
    run = json.loads(tuner("search", *flags, "--trials=1", "--out=run", "--json")[1])
    rows = json.loads(tuner("compare", "run", "--json")[1])["rows"]
    assert [row["name"] for row in rows[::2]] == ["ease", "trending", "popularity"]
    assert rows[0]["mean"] == pytest.approx(run["front"][0]["refit_test_ndcg"])
