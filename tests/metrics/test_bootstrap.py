"""Intervals and the noise floor against SciPy's bootstrap and permutation test."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import sparse, stats

from tuner_metrics import bootstrap
from tuner_metrics.population import popularity_bands
from tuner_metrics.ranking import RankingEvaluator

USERS, ITEMS = 1500, 6


def gap(*groups):
    return np.mean([abs(a.mean() - b.mean()) for a, b in combinations(groups, 2)])


@pytest.fixture(scope="module")
def case():
    """Each user holds out item 0, and is listed one item, so a user's nDCG is 1 or 0."""
    rng = np.random.default_rng(0)
    groups = rng.choice(3, USERS, p=[0.5, 0.3, 0.2])
    hits = rng.random(USERS) < np.array([0.2, 0.3, 0.5])[groups]
    train, truth = (sparse.csr_array(np.eye(ITEMS)[[item] * USERS]) for item in (5, 0))
    tail = np.arange(ITEMS) % 2.0
    evaluator = RankingEvaluator(train, truth, tail=tail, groups=groups, protocol="default", k=1)
    items = torch.tensor(np.where(hits, 0, 1)).view(1, -1, 1).repeat(2, 1, 1)
    return evaluator, (items, items.float()), hits.astype(float), groups


@pytest.mark.parametrize("units", [4096, 500])
def test_intervals_match_scipy(case, units, monkeypatch):
    monkeypatch.setattr(bootstrap, "UNITS", units)
    evaluator, lists, hits, groups = case
    found = evaluator.measure(
        *lists, [], drawn=["ndcg", "recall", "aplt", "umad", "worst_ndcg", "gini"]
    )
    by_group = [hits[groups == group] for group in range(3)]
    cases = {
        "ndcg": ([hits], np.mean),
        "recall": ([hits], np.mean),
        "aplt": ([1 - hits], np.mean),
        "umad": (by_group, gap),
        "worst_ndcg": (by_group, lambda *each: min(map(np.mean, each))),
    }
    for name, (samples, statistic) in cases.items():
        low, high = stats.bootstrap(
            samples, statistic, n_resamples=999, method="percentile", vectorized=False, rng=0
        ).confidence_interval
        ends = [each[1].item() for each in bootstrap.interval(found[f"draws_{name}"]).values()]
        assert ends == pytest.approx([low, high], abs=0.15 * (high - low)), name
    assert "draws_gini" not in found


def test_the_noise_floor_matches_scipy(case):
    evaluator, lists, hits, groups = case
    by_group = [hits[groups == group] for group in range(3)]
    null = stats.permutation_test(by_group, gap, n_resamples=999, rng=0).null_distribution
    floor = evaluator.measure(*lists, [], drawn=["umad"])["noise_umad"][1].item()
    assert floor == pytest.approx(np.quantile(null, 0.95), rel=0.15)


def test_details_give_each_group_and_band(case):
    evaluator, lists, hits, groups = case
    found = {name: each[0].item() for name, each in evaluator.measure(*lists, [], True).items()}
    for group in range(3):
        assert found[f"ndcg_group{group + 1}"] == pytest.approx(hits[groups == group].mean())
    assert [found[f"slots_band{band}"] for band in range(1, 6)] == [0, 0, 0, 0, 1]


def test_bands_are_fifths_of_train_and_keep_equal_items_together():
    degrees = np.array([1, 20, 10, 10, 21, 19, *[1] * 19])
    train = sparse.csr_array(np.arange(21)[:, None] < degrees)
    assert popularity_bands(train).tolist() == [4, 1, 3, 3, 0, 2, *[4] * 19]
