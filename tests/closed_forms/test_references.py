"""Each closed form against its equation in dense NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tests.closed_forms.dense import interactions, inverse_power, scores_of, singular_vectors
from tuner_models import ops
from tuner_models.base import Context
from tuner_models.classic.ease import EASE
from tuner_models.classic.ials import IALS
from tuner_models.classic.knn import ItemKNN, UserKNN
from tuner_models.classic.popularity import Popularity
from tuner_models.classic.rp3beta import RP3beta
from tuner_models.graph.chebycf import ChebyCF
from tuner_models.graph.gfcf import GFCF
from tuner_models.ops import neighbours, regression

both_shapes = pytest.mark.parametrize("shape", [(30, 50), (50, 30)], ids=["wide", "tall"])


def assert_scores(model, pairs, expected):
    """Compares the scores of the items that a user does not have. Returns the scorer."""
    scorer, scores = scores_of(model, pairs)
    tolerance = 2e-5 * np.abs(expected).max()
    np.testing.assert_allclose(scores[pairs == 0], expected[pairs == 0], atol=tolerance)
    return scorer


def strongest(matrix, k):
    """Each row's k largest entries off the diagonal, equal ones by lower index."""
    matrix = matrix.astype(np.float32)
    np.fill_diagonal(matrix, 0)
    order = np.argsort(-matrix, axis=1, kind="stable")
    np.put_along_axis(matrix, order[:, k:], 0, axis=1)
    return matrix.astype(float)


def zero_share(graph):
    return np.mean(graph[~np.eye(len(graph), dtype=bool)] == 0)


def test_popularity_counts_users_whatever_their_ratings():
    train = csr_array((np.float32([5, 0, 1]), [0, 2, 2], [0, 2, 3, 3]), shape=(3, 3))
    (scorer,) = Popularity().fit(train, Context())
    assert scorer.scores(slice(0, 3)).tolist() == [[1, 0, 2]] * 3


@both_shapes
def test_ease_as_published_solves_each_item_without_itself(shape):
    pairs = interactions(*shape)
    penalty = 2 * pairs.sum() / min(shape)
    expected = np.zeros(shape)
    for item in range(shape[1]):
        others = np.delete(pairs, item, axis=1)
        gram = others.T @ others + penalty * np.eye(shape[1] - 1)
        expected[:, item] = others @ np.linalg.solve(gram, others.T @ pairs[:, item])
    model = EASE(l2=2, user_power=0, item_power=0, popularity=0, zero_diagonal=True, prune=0)
    assert_scores(model, pairs, expected)


@both_shapes
@pytest.mark.parametrize("zero_diagonal", [False, True])
@pytest.mark.parametrize("prune", [1e-6, 0.3])
def test_ease_with_degree_powers_and_pruning(shape, zero_diagonal, prune):
    pairs = interactions(*shape)
    users, items = inverse_power(pairs.sum(1), 0.3)[:, None], inverse_power(pairs.sum(0), 0.2)
    scaled = users * pairs * items

    def ridge(gram):
        return np.linalg.solve(gram + 0.5 * (scaled**2).sum() / 30 * np.eye(len(gram)), gram)

    by_users = shape[0] < shape[1]
    graph = ridge(scaled @ scaled.T if by_users else scaled.T @ scaled)
    np.fill_diagonal(graph, 0)
    graph *= np.abs(graph) > prune * np.abs(graph).max(axis=1, keepdims=True)
    expected = (graph @ scaled if by_users else scaled @ graph) / users / items
    expected *= inverse_power(pairs.sum(0), 0.1)
    if zero_diagonal:
        expected /= 1 - np.diag(ridge(scaled.T @ scaled))
    model = EASE(
        l2=0.5,
        user_power=0.3,
        item_power=0.2,
        popularity=-0.1,
        zero_diagonal=zero_diagonal,
        prune=prune,
    )
    scorer = assert_scores(model, pairs, expected)
    assert scorer.sparsity == pytest.approx(zero_share(graph), abs=0.003)


@both_shapes
@pytest.mark.parametrize("slack", [0.0, 0.2])
@pytest.mark.parametrize("neighbours", [0, 60], ids=["dense", "every item is a neighbour"])
def test_ease_with_the_terms_of_dan(shape, slack, neighbours):
    pairs = interactions(*shape)
    weighted, degrees = pairs * inverse_power(pairs.sum(1), 0.3)[:, None], pairs.sum(0).clip(1)
    penalties = 2 * weighted.sum() / 30 + degrees * 0.6 / 0.4
    inverse = np.linalg.inv(pairs.T @ weighted + np.diag(penalties))
    filtered = -inverse * np.maximum(penalties, (1 - slack) / np.diag(inverse))
    expected = (pairs * degrees**0.2) @ filtered * degrees**-0.2
    powers = {"user_power": 0.15, "item_power": 0, "input_power": 0.2, "popularity": -0.2}
    model = EASE(l2=2, dropout=0.6, slack=slack, prune=0, neighbours=neighbours, **powers)
    scores, unseen = scores_of(model, pairs)[1], pairs == 0
    if neighbours:  # items with no user in common are no neighbours, and their edges are lost
        assert np.corrcoef(scores[unseen], expected[unseen])[0, 1] > 0.95
        assert scores[unseen].std() == pytest.approx(expected[unseen].std(), rel=0.1)
    else:
        assert_scores(model, pairs, expected)


def test_sparse_ease_is_exact_when_all_items_overlap():
    pairs = (np.random.default_rng(0).random((80, 12)) < 0.5).astype(float)
    dense, sparse = (scores_of(EASE(prune=0, neighbours=n), pairs)[1] for n in (0, 12))
    np.testing.assert_allclose(sparse, dense, atol=0.01 * np.abs(dense).max())
    assert scores_of(EASE(prune=0, neighbours=2), pairs)[0].sparsity >= 1 - 4 / 11


def chebycf_as_published(pairs, order, flatness, rank, alpha, power):
    steps = np.arange(order + 1)
    sampled = np.cos(np.pi * (order - steps) / order).round(3)
    plateau = (0.5 - 0.5 * np.sign(sampled) * np.abs(sampled) ** flatness).round(3)
    angles = np.pi * (order + 0.5 - steps) / (order + 1)
    series = 2 / (order + 1) * np.cos(steps[:, None] * angles) @ plateau
    series[0] /= 2
    if (order, flatness) == (8, 1.5):
        assert series[:4] == pytest.approx([0.5, -0.4927, 0, -0.0323], abs=1e-4)
    scaled = inverse_power(pairs.sum(1), 0.5)[:, None] * pairs * inverse_power(pairs.sum(0), 0.5)
    terms = [np.eye(pairs.shape[1])]
    terms.append(terms[0] - 2 * scaled.T @ scaled)
    while len(terms) <= order:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    basis, ends = singular_vectors(pairs)[1][:, :rank], inverse_power(pairs.sum(0), power)
    return (pairs * ends) @ (np.tensordot(series, terms, 1) + alpha * basis @ basis.T) / ends


@both_shapes
@pytest.mark.parametrize(("order", "flatness"), [(8, 1.5), (12, 15.0), (1, 2.0)])
def test_chebycf(shape, order, flatness):
    pairs = interactions(*shape)
    model = ChebyCF(order=order, flatness=flatness, rank=6, tolerance=0)
    assert_scores(model, pairs, chebycf_as_published(pairs, order, flatness, 6, 0.2, 0.4))


def test_chebycf_takes_a_shorter_polynomial_within_its_tolerance():
    pairs = interactions(300, 400, 12)
    expected = chebycf_as_published(pairs, 8, 1.5, 60, 0.2, 0.4)[pairs == 0]
    scorer, scores = scores_of(ChebyCF(rank=60), pairs)
    assert len(scorer.chains[1][2].coefficients) < 5
    assert np.linalg.norm(scores[pairs == 0] - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("dim", [3, 16])
def test_an_epoch_of_ials_solves_the_normal_equations(dim):
    pairs = interactions(30, 50)
    fit = IALS(dim=dim, alpha=0.2, l2=0.05, steps=40).fit(csr_array(pairs), Context())
    (_, before), (users, items) = ([x.numpy() for x in next(fit).factors] for _ in range(2))

    def solved(rows, others):
        ridges = 0.05 * (rows.sum(1) + 0.2 * rows.shape[1])
        systems = [
            (others * (row + 0.2)) @ others.T + ridge * np.eye(dim)
            for row, ridge in zip(rows, ridges, strict=True)
        ]
        return np.linalg.solve(systems, (rows @ others.T)[:, :, None])[:, :, 0]

    np.testing.assert_allclose(users, solved(pairs, before), atol=1e-4)
    np.testing.assert_allclose(items.T, solved(pairs.T, users.T), atol=1e-4)


def test_the_steps_of_ials_for_a_gpu_are_those_for_the_cpu():
    pairs = ops.Sparse.from_scipy(csr_array(interactions(30, 50)))
    noise = ops.Noise(0)
    own, others, diagonal, ridges = (noise.uniform(*x) for x in ((30, 8), (50, 8), (8,), (30,)))
    regression.solve_together(together := own.clone(), others, pairs, diagonal + ridges[:, None], 2)
    ops.least_squares(own, others, pairs, torch.diag(diagonal), ridges, 2)
    torch.testing.assert_close(own, together, atol=1e-4, rtol=0)


@both_shapes
@pytest.mark.parametrize(
    ("rank", "alpha", "power"), [(6, 0.4, 0.5), (12, 1.0, 0.0), (500, 0.3, 0.2), (6, 0.0, 0.5)]
)
def test_gfcf(shape, rank, alpha, power):
    pairs = interactions(*shape)
    values, vectors = singular_vectors(pairs)
    basis = vectors[:, : min(rank, np.count_nonzero(values > 1e-6))]
    root, ends = inverse_power(pairs.sum(0), 0.5), pairs * inverse_power(pairs.sum(0), power)
    linear = ends.T @ (inverse_power(pairs.sum(1), 1)[:, None] * ends)
    low_pass = root[:, None] * (basis @ basis.T) / root
    model = GFCF(rank=rank, alpha=alpha, item_power=power)
    assert_scores(model, pairs, pairs @ (linear + alpha * low_pass))


@both_shapes
@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("cut_columns", [False, True])
def test_rp3beta(shape, normalise, cut_columns):
    pairs = interactions(*shape)
    to_users = (pairs * inverse_power(pairs.sum(0), 0.8)).T
    to_items = pairs * inverse_power(pairs.sum(1), 0.8)[:, None] * inverse_power(pairs.sum(0), 0.4)
    walk = strongest(to_users @ to_items, 7)
    if normalise:
        walk /= np.maximum(walk.sum(axis=1, keepdims=True), 1e-30)
    if cut_columns:
        walk = strongest(walk.T, 7).T
    model = RP3beta(neighbours=7, alpha=0.8, beta=0.4, normalise=normalise, cut_columns=cut_columns)
    assert assert_scores(model, pairs, pairs @ walk).sparsity == pytest.approx(zero_share(walk))


def similarity(name, one, other, shrink):
    overlap = one @ other
    if not overlap:
        return 0
    return {
        "dot": overlap,
        "cosine": overlap / (np.linalg.norm(one) * np.linalg.norm(other) + shrink),
        "jaccard": overlap / (np.maximum(one, other).sum() + shrink),
        "dice": 2 * overlap / (one.sum() + other.sum() + 2 * shrink),
        "manhattan": 1 / (1 + np.abs(one - other).sum() + shrink),
        "euclidean": 1 / (1 + np.linalg.norm(one - other) + shrink),
    }[name]


@pytest.mark.parametrize("name", neighbours.SIMILARITIES)
@pytest.mark.parametrize(("reverse", "shrink"), [(False, 0.0), (True, 2.5)])
@pytest.mark.parametrize("model", [ItemKNN, UserKNN])
def test_knn(model, name, reverse, shrink):
    pairs = interactions(30, 40)
    nodes = pairs if model is UserKNN else pairs.T
    graph = strongest(np.array([[similarity(name, a, b, shrink) for b in nodes] for a in nodes]), 5)
    expected = (graph.T if reverse else graph) @ nodes
    settings = model(neighbours=5, similarity=name, shrink=shrink, reverse=reverse)
    scorer = assert_scores(settings, pairs, expected if model is UserKNN else expected.T)
    assert scorer.sparsity == pytest.approx(zero_share(graph))


@given(st.integers(1, 60), st.integers(1, 70), st.integers(1, 3), st.integers(0, 1000))
def test_nearest_is_exact_under_ties_however_rows_are_shared_out(nodes, k, threads, seed):
    left, right = np.random.default_rng(seed).poisson(0.4, (2, nodes, 8)).astype(float)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "CHUNK", 16)
        found = neighbours.nearest(csr_array(left), csr_array(right.T), k, threads=threads)
    np.testing.assert_array_equal(found.toarray(), strongest(left @ right.T, k))
    assert found.sorted_indices().has_canonical_format
    assert found.data.all()
