import numpy as np

from tuner.data import DataOptions
from tuner.data.merging import read_interactions


def read(path, **options):
    """A file's pairs as {(user, item): rating}."""
    pairs, _ = read_interactions(path, DataOptions(**options))
    ratings = [None] * len(pairs) if pairs.rating is None else pairs.rating.tolist()
    ids = zip(pairs.users[pairs.user], pairs.items[pairs.item], strict=True)
    return dict(zip(ids, ratings, strict=True))


def entries(split, part):
    matrix = getattr(split, part).tocoo()
    ids = zip(split.users[matrix.row], split.items[matrix.col], strict=True)
    return dict(zip(ids, matrix.data.tolist(), strict=True))


def assert_same(one, other, parts=("train", "val", "test")):
    for part in parts:
        for array in ("indptr", "indices", "data"):
            arrays = (getattr(getattr(split, part), array) for split in (one, other))
            np.testing.assert_array_equal(*arrays)
        assert entries(one, part) == entries(other, part)
    catalogue = one.train.shape[1]
    assert one.users.tolist() == other.users.tolist()
    assert one.items[:catalogue].tolist() == other.items[:catalogue].tolist()
    assert one.has_ratings == other.has_ratings


def random_rows(seed, count=400, users=25, items=40):
    """Lines of user, item, rating and time, with repeated pairs and tied times."""
    rng = np.random.default_rng(seed)
    draws = rng.integers([users, items, 50, 3], size=(count, 4))
    return [f"u{u}\ti{i}\t{r / 10}\t{900000000 + t}\n" for u, i, r, t in draws]
