from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from tuner_models import ops
from tuner_models.ops import device as devices
from tuner_models.ops import portable_topk

on_each_device = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
seeds = st.integers(0, 1 << 30)


def random_matrix(rng, rows, columns):
    density = rng.choice([0.0, 0.05, 0.2, 0.9], (rows, 1))
    return (rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)).astype(
        np.float32
    )


@on_each_device
@given(seed=seeds, width=st.sampled_from([1, 5, 64, 100, 300]), rows=st.integers(1, 80))
def test_products_of_any_mix_match_numpy(seed, width, rows, device):
    rng = np.random.default_rng(seed)
    a, b = random_matrix(rng, rows, 90), random_matrix(rng, 90, width)
    forms = [
        lambda m: ops.dense(m, device),
        lambda m: ops.Sparse.from_scipy(sparse.csr_array(m), device),
    ]
    for left in forms:
        for right in forms:
            product = ops.matmul(left(a), right(b), add_to=torch.ones(rows, width, device=device))
            np.testing.assert_allclose(product.cpu(), a @ b + 1, atol=1e-4)


def test_threads_change_no_result():
    matrix = ops.Sparse.from_scipy(sparse.random_array((3000, 2000), density=0.02, rng=0))
    x, before, results = torch.randn(2000, 64), torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(matrix.times(x))
    torch.set_num_threads(before)
    assert torch.equal(*results)


def test_noise_is_uniform_fresh_and_the_same_on_every_device(device):
    here, on_cpu = ops.Noise(5, device), ops.Noise(5)
    draws = []
    for _ in range(2):
        draws += [
            here.uniform(100, 50),
            here.below(10**12, 5000),
            here.dropout(torch.ones(50, 100, device=device), 0.25),
        ]
        expected = [
            on_cpu.uniform(100, 50),
            on_cpu.below(10**12, 5000),
            on_cpu.dropout(torch.ones(50, 100), 0.25),
        ]
        for draw, same in zip(draws[-3:], expected, strict=True):
            torch.testing.assert_close(draw.cpu(), same)
        here.advance()
        on_cpu.advance()
    flat = np.stack([draw.cpu().flatten().double() for draw in draws])
    assert stats.kstest(flat[0], "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(flat) - np.eye(6)).max() < 0.05
    assert flat[2].mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("by_user", [False, True])
def test_sampler_draws_uniformly_from_the_right_sets(by_user, device):
    seen = np.array([[1, 0, 0, 1, 0], [0, 1, 1, 1, 1], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]], bool)
    sampler = ops.Sampler(sparse.csr_array(seen), 4, by_user, ops.Noise(0, device), device)
    users, positives, negatives = (
        torch.cat([sampler.epoch() for _ in range(2000)]).transpose(0, 1).flatten(1).cpu().numpy()
    )
    assert seen[users, positives - 4].all()
    assert not seen[users, negatives - 4].any()
    assert np.mean(users == 0) == pytest.approx(1 / 2 if by_user else 1 / 3, abs=0.03)
    assert stats.chisquare(np.bincount(negatives[users == 0] - 4)[[1, 2, 4]]).pvalue > 0.01


def test_dropout_passes_gradients_through_the_same_mask(device):
    x = torch.ones(40, 7, device=device, requires_grad=True)
    dropped = ops.Noise(1, device).dropout(x, 0.5)
    dropped.sum().backward()
    assert dropped.unique().tolist() == [0, 2]
    assert torch.equal(x.grad, dropped)


def plain_list(scores, hidden, bonus, k, length, flat):
    allowed, chosen = set(np.flatnonzero(~hidden)), []
    for place in range(min(length, len(allowed))):
        boosted = scores + bonus * (1 if flat else np.log2(place + 2))
        chosen.append(min(allowed - {*chosen}, key=lambda i: (-boosted[i], -scores[i], i)))
    chosen[:k] = sorted(chosen[:k], key=lambda i: (-scores[i], i))
    return chosen + [-1] * (length - len(chosen))


@pytest.fixture(params=["own kernels", "torch"])
def ranking_device(request, device, monkeypatch):
    if request.param == "torch":  # what CUDA uses, which runs anywhere
        monkeypatch.setattr("tuner_models.ops.ranking.kernels", lambda _: portable_topk)
    return device


@on_each_device
@given(
    seed=seeds,
    items=st.integers(1, 400),
    k=st.integers(1, 8),
    extra=st.integers(0, 4),
    tied=st.booleans(),
    flat=st.booleans(),
)
def test_lists_match_sorting_the_whole_catalogue(seed, items, k, extra, tied, flat, ranking_device):
    rng, device = np.random.default_rng(seed), ranking_device
    scores = rng.normal(size=(6, items)).astype(np.float32)
    scores = scores.round() if tied else scores
    tail, bonuses = rng.choice([0, 0.5, 1], items), np.array([0.0, 1.0, 50.0])
    bonuses = np.vstack([np.outer(bonuses, np.ones(6)), rng.choice(bonuses, 6)])
    masks = rng.random((2, 6, items)) < rng.choice([0.1, 0.99], (6, 1))
    found = ops.Ranker(tail, k + extra, device).candidates(
        lambda users: ops.dense(scores[users], device),
        [ops.Sparse.from_scipy(sparse.csr_array(mask), device) for mask in masks],
    )
    for candidates, hidden in zip(found, [masks[0], masks.any(0)], strict=True):
        listed, values = (
            array.cpu().numpy()
            for array in candidates.lists(candidates.tail.new_tensor(bonuses), k, flat)
        )
        expected = [
            [
                plain_list(*row, bonus * tail, k, k + extra, flat)
                for *row, bonus in zip(scores, hidden, by_user, strict=True)
            ]
            for by_user in bonuses
        ]
        assert listed.tolist() == expected
        np.testing.assert_array_equal(
            values, np.where(listed < 0, -np.inf, scores[np.arange(6)[:, None], listed])
        )


@pytest.mark.parametrize("column", [3, 199])
def test_a_nan_score_cannot_hide(column, ranking_device):
    scores = np.random.default_rng(0).normal(size=(1, 200))
    scores[0, column] = np.nan
    nothing = ops.Sparse.from_scipy(sparse.csr_array((1, 200)), ranking_device)
    ranker = ops.Ranker(np.zeros(200), 2, ranking_device)
    (found,) = ranker.candidates(lambda _: ops.dense(scores, ranking_device), [nothing])
    assert found.scores.isposinf().sum() == 1


def test_a_stream_is_claimed_again_only_once_its_thread_has_ended(monkeypatch):
    monkeypatch.setattr(devices, "_owners", {})
    with ThreadPoolExecutor(1) as other:
        assert other.submit(devices._claim, "ab").result() == "a"
        assert devices._claim("ab") == "b"
        with pytest.raises(RuntimeError, match="can share a GPU"):
            devices._claim("ab")
    assert devices._claim("ba") == "a"
