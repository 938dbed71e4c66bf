import numpy as np
import pytest

from tuner.data import DataOptions, describe, load
from tuner.errors import InputError


@pytest.fixture(scope="module")
def split():
    return load(DataOptions()).split


@pytest.mark.parametrize(
    ("name", "size"), [("demo", 60_000), ("demo:500", 500), ("demo:7777", 7777)]
)
def test_size_and_label(name, size):
    found = describe(DataOptions(data=name))
    assert (found["interactions"], found["generated"]) == (size, True)
    assert "generated" in load(DataOptions(data=name)).name


def test_follows_its_seed(split):
    assert load(DataOptions()).split.fingerprint == split.fingerprint
    assert load(DataOptions(seed=1)).split.fingerprint != split.fingerprint


def test_has_a_long_tail(split):
    counts = np.sort(np.bincount(split.train.indices))[::-1]
    assert counts[: len(counts) // 5].sum() > 0.5 * counts.sum()


def test_a_personalised_model_beats_popularity(split):
    seen = (split.train.toarray() > 0).astype(np.float32)
    truth = split.test.toarray()[:, : seen.shape[1]] > 0
    _, _, factors = np.linalg.svd(seen.T @ seen, hermitian=True)

    def hits(scores):
        best = np.argsort(np.where(seen > 0, np.inf, -scores))[:, :20]
        return np.take_along_axis(truth, best, 1).sum()

    assert hits(seen @ factors[:16].T @ factors[:16]) > 1.5 * hits(seen.sum(0))


def test_ratings_can_be_learnt(split):
    train, test = split.train.tocoo(), split.test[:, : split.train.shape[1]].tocoo()
    centred = train.data - train.data.mean()
    users, items = (np.bincount(x, centred) / (np.bincount(x) + 5) for x in train.coords)
    error = test.data - train.data.mean() - users[test.row] - items[test.col]
    assert set(train.data) == {1, 2, 3, 4, 5}
    assert np.sqrt(np.mean(error**2)) < 0.9 * test.data.std()


@pytest.mark.parametrize("name", ["demo:", "demo:big", "demo:3", "demo:999999999999"])
def test_bad_size(name):
    with pytest.raises(InputError, match="whole number"):
        load(DataOptions(data=name))
