"""Elliot's values for saved lists, on the audit's data."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

from tuner_metrics.population import tail_membership, user_groups
from tuner_metrics.ranking import RankingEvaluator

ELLIOT_NAMES = {
    "SEntropy": "entropy",
    "ItemCoverage": "coverage",
    "UserMADranking": "umad",
    "UserMADrating": "umad_rat",
}


def table(path, **options):
    return pd.read_csv(path, sep="\t", header=None, dtype={0: str, 1: str}, **options)


def read_split(folder):
    train, test = table(folder / "train.tsv"), table(folder / "test.tsv")
    users = pd.Index(train[0].unique())
    items = pd.Index(pd.concat([train[1], test[1]]).unique())

    def matrix(rows):
        return csr_array((rows[2], (users.get_indexer(rows[0]), items.get_indexer(rows[1]))))

    return users, items[: train[1].nunique()], matrix(train), matrix(test)


@pytest.mark.parametrize("name", ["amazon-men", "amazon-boys-girls"])
def test_saved_lists_score_as_in_elliot(shared, name):
    users, items, train, test = read_split(shared / "data" / name)
    golden = shared / "golden" / name
    groups = user_groups(train, "audit")
    given = table(shared / "data" / name / "quantiles.tsv").set_index(0)[1].astype(int)
    assert groups.tolist() == given[users].tolist()

    recs = table(golden / "gfcf_top20.tsv.gz", skiprows=1)
    order = np.argsort(users.get_indexer(recs[0]), kind="stable")
    lists = torch.tensor(items.get_indexer(recs[1])[order]).view(1, -1, 20)
    scores = torch.tensor(recs[2].to_numpy()[order]).view(1, -1, 20)
    tail = items.isin(table(golden / "long_tail.txt")[0]).astype(float)
    expected = {
        f"{ELLIOT_NAMES.get(row.metric, row.metric.lower())}@{row.cutoff}": row.value
        for row in pd.read_csv(golden / "metrics.tsv", sep="\t").itertuples()
        if row.metric != "MAP"  # Elliot's averages precision over all ranks, hits or not
    }
    evaluator = RankingEvaluator(train, test, tail=tail, groups=groups, protocol="audit", k=20)
    measured = {
        key: value.item() for key, value in evaluator.measure(lists, scores, expected).items()
    }
    assert len(measured) == 34
    assert measured == pytest.approx(expected, abs=1e-6, rel=0)


def test_default_tail_and_groups_of_amazon_men(shared):
    _, _, train, _ = read_split(shared / "data" / "amazon-men")
    tail = tail_membership(train)
    assert tail.sum() == pytest.approx(6074)
    assert np.unique(tail) == pytest.approx([0, 6074 / 14525])
    assert np.bincount(user_groups(train, "default")).tolist() == [2402, 611, 896]
