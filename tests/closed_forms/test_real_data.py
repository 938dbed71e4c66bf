"""The closed forms on published data: against the audit's own results, and against popularity."""

import csv
from functools import cache

import pytest

from tuner.audit.design import AUDITED
from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import fit_once
from tuner_models import model_class
from tuner_models.base import Context

NAMES = {
    "svd_factors": "rank",
    "neighborhood": "neighbours",
    "neighbors": "neighbours",
    "normalize_similarity": "normalise",
}


@cache
def task_on(path):
    return Task(load(DataOptions(data=str(path))).split, ("ndcg",), protocol="audit")


def fitted(name, path, **settings):
    return fit_once(model_class(name)(**settings), task_on(path), Context(), pick_epoch=False)


@pytest.mark.parametrize("data", ["amazon-men", "amazon-boys-girls"])
@pytest.mark.parametrize("name", ["gfcf", "rp3beta", "itemknn", "userknn"])
def test_matches_the_audit(shared, name, data):
    golden = {}
    with (shared / "golden/models.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if (row["dataset"], row["model"].lower()) == (data, name):
                golden.setdefault(row["params"], {})[row["split"], row["metric"]] = row["value"]
    assert golden
    for params, expected in golden.items():
        pairs = (pair.split("=") for pair in params.split(";"))
        settings = AUDITED[name].variant | {NAMES.get(key, key): value for key, value in pairs}
        point = fitted(name, shared / "data" / data, **settings)
        for part, found in ("validation", point.val), ("test", point.test):
            for metric in "Recall", "nDCG":
                value = float(expected[part, f"{metric}@20"])
                assert found[metric.lower()] == pytest.approx(value, abs=0.003), (params, part)


@pytest.mark.parametrize("data", ["amazon-boys-girls", "ml-100k/u.data"])
@pytest.mark.parametrize("name", ["gfcf", "ease", "rp3beta", "itemknn", "userknn"])
def test_defaults_beat_popularity(shared, name, data):
    model, baseline = (fitted(each, shared / "data" / data) for each in (name, "popularity"))
    assert model.val["ndcg"] > 1.3 * baseline.val["ndcg"]
