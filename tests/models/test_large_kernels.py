"""The CPU's kernels for large data, on small whole numbers whose sums are exact."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tuner_models import ops
from tuner_models.ops.cpu import launch, products, tiled
from tuner_models.ops.graph import FAR, Within
from tuner_models.scorers import Products

seeds = st.integers(0, 1 << 30)


@pytest.fixture(scope="module", autouse=True)
def small_thresholds():
    before = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "WORK_PER_THREAD", 1)
        patch.setattr(tiled, "BAND", 16)
        patch.setattr(tiled, "SEGMENT", 1)
        patch.setattr(products, "TILED_FROM", 0)
        patch.setattr(products, "USES", 0)
        yield
    torch.set_num_threads(before)


def whole_numbers(rng, rows, columns, densities):
    kept = rng.random((rows, columns)) < rng.choice(densities, (rows, 1))
    return (rng.integers(-3, 4, (rows, columns)) * kept).astype(np.float32)


def as_sparse(array):
    return ops.Sparse.from_scipy(csr_array(array))


@given(
    seed=seeds,
    users=st.sampled_from([1, 7, 200]),
    items=st.sampled_from([3, 70, 900]),
    length=st.integers(1, 12),
    is_sparse=st.booleans(),
    threads=st.integers(1, 3),
    flushing=st.booleans(),
)
def test_ranking_a_product_matches_sorting_it(
    seed, users, items, length, is_sparse, threads, flushing
):
    rng = np.random.default_rng(seed)
    left = whole_numbers(rng, users, 9, [0, 0.2, 1])
    right = whole_numbers(rng, 9, items, [0.005, 0.005, 0.9] if is_sparse else [0.9])
    right *= rng.choice([1, 1, 1, 8], items)  # so that short vectors are passed over
    tail = rng.choice([0, 0.5, 1], items)
    masks = rng.random((3, users, items)) < rng.choice([0, 0.05, 0.9], (3, users, 1))
    factors = tuple(map(as_sparse if is_sparse else torch.from_numpy, (left, right)))
    torch.set_num_threads(threads)
    torch.set_flush_denormal(flushing)
    try:
        found = ops.Ranker(tail, length, "cpu").candidates(None, [*map(as_sparse, masks)], factors)
    finally:
        torch.set_flush_denormal(False)
    for candidates, hidden in zip(found, np.logical_or.accumulate(masks), strict=True):
        for tier, level in enumerate(np.unique(tail)):
            scores = np.where(hidden | (tail != level), -np.inf, left @ right)
            scores = np.pad(scores, [(0, 0), (0, length)], constant_values=-np.inf)
            order = np.argsort(-scores, 1, kind="stable")[:, :length]
            best = np.take_along_axis(scores, order, 1)
            np.testing.assert_array_equal(candidates.scores[:, tier], best)
            np.testing.assert_array_equal(
                candidates.items[:, tier], np.where(best > -np.inf, order, -1)
            )


@pytest.mark.parametrize("side", [0, 1])
def test_a_nan_in_a_short_vector_cannot_hide(side):
    factors = torch.rand(1, 4), torch.rand(4, 2000)
    factors[1][:, -1] *= 1e-6
    factors[side][0, -1] = torch.nan
    (found,) = ops.Ranker(np.zeros(2000), 2, "cpu").candidates(
        None, [as_sparse(np.zeros((1, 2000)))], factors
    )
    assert found.scores.isposinf().any()


def test_a_ranker_follows_its_scorer_and_refuses_another_catalogue():
    ranker, nothing = ops.Ranker(np.zeros(5), 1, "cpu"), [as_sparse(np.zeros((1, 5)))]
    for item in range(5):
        (found,) = ranker.candidates(None, nothing, (torch.ones(1, 1), torch.eye(5)[item, None]))
        assert found.items.item() == item
    with pytest.raises(ValueError, match="expected 5 scores"):
        ranker.candidates(None, nothing, (torch.ones(1, 1), torch.ones(1, 4)))


@given(
    seed=seeds,
    heads=st.sampled_from([1, 2]),
    span=st.sampled_from([16, 64, 96]),
    threads=st.integers(1, 3),
    limited=st.booleans(),
)
def test_the_tiled_product_matches_numpy(seed, heads, span, threads, limited):
    rng = np.random.default_rng(seed)
    pattern = whole_numbers(rng, 70, 70, [0, 0.1, 0.9]) != 0
    matrix = as_sparse(pattern)
    matrix.users = int(rng.choice([0, 25]))
    weights = whole_numbers(rng, pattern.sum(), heads, [1])
    x, base = (whole_numbers(rng, 70, heads * span, [1]) for _ in range(2))
    distance = rng.integers(0, 3, 70).astype(np.int8)
    rows, sources, bases = rng.choice([1, FAR], 3).tolist() if limited else [FAR] * 3
    within = Within(torch.from_numpy(distance), rows, sources, bases) if limited else None
    torch.set_num_threads(threads)
    out = torch.full(x.shape, torch.nan)
    given_x = torch.from_numpy(np.where(distance[:, None] > sources, np.float32("nan"), x))
    products.pull(
        matrix, given_x, torch.from_numpy(weights), out, 2, torch.from_numpy(base), 3, within
    )
    assert "tiles" in matrix.plans
    full = np.zeros((70, 70, heads), np.float32)
    full[pattern] = weights
    near = (x * (distance <= sources)[:, None]).reshape(70, heads, span)
    expected = 2 * np.einsum("ijh,jhs->ihs", full, near).reshape(x.shape)
    expected += 3 * base * (distance <= bases)[:, None]
    np.testing.assert_array_equal(out[distance <= rows], expected[distance <= rows])


@given(seed=seeds, is_sparse=st.booleans(), pairs=st.integers(0, 50))
def test_predicted_pairs_are_entries_of_the_product(seed, is_sparse, pairs):
    rng = np.random.default_rng(seed)
    left, right = whole_numbers(rng, 150, 3, [1]), whole_numbers(rng, 3, 40, [1])
    scorer = Products(
        [as_sparse(left) if is_sparse else torch.from_numpy(left), torch.from_numpy(right)]
    )
    users, items = np.sort(rng.integers(150, size=pairs)), rng.integers(40, size=pairs)
    # A catalogue that is said to be vast gives several blocks of users.
    predicted = scorer.predict(torch.from_numpy(users), torch.from_numpy(items), (150, 1 << 30))
    np.testing.assert_array_equal(predicted, (left @ right)[users, items])
