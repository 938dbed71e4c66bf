"""Generated interactions with a long tail, taste clusters and ratings that follow both."""

import numpy as np

from tuner.data.interactions import Interactions
from tuner.data.options import MAX_ROWS
from tuner.errors import InputError

DEFAULT_SIZE = 60_000
_SMALLEST = 500
_MEAN_ACTIVITY, _LEAST_ACTIVITY = 30, 5
_CLUSTERS = 16
# How often a user turns to their first taste, their second, and to whatever is popular.
_MOODS = (0.55, 0.25, 0.2)


def parse_size(name: str) -> int:
    """The number of interactions in `demo` or `demo:N`."""
    _, colon, size = name.partition(":")
    if not colon:
        return DEFAULT_SIZE
    if not (size.isdecimal() and _SMALLEST <= int(size) <= MAX_ROWS):
        raise InputError(
            f"--data {name!r}: the size must be a whole number of interactions from {_SMALLEST} "
            f"to {MAX_ROWS:,}. Try demo:1000000."
        )
    return int(size)


def generate(size: int, seed: int) -> Interactions:
    """Exactly `size` distinct pairs."""
    rng = np.random.default_rng([seed, size])
    n_users = size // _MEAN_ACTIVITY
    n_items = max(200, round(1500 * (size / DEFAULT_SIZE) ** 0.7))
    cluster = np.sort(np.arange(n_items) % _CLUSTERS)
    appeal = (rng.permutation(n_items) + n_items / 150) ** -1.0
    tastes = rng.integers(_CLUSTERS, size=(n_users, 2))
    activity = rng.lognormal(0, 0.7, n_users)

    # Items of a cluster are adjacent, so one cumulative sum serves every draw.
    edges = np.concatenate([[0], np.cumsum(appeal)])
    bounds = edges[np.searchsorted(cluster, np.arange(_CLUSTERS + 1))]
    low = np.column_stack([bounds[tastes], np.zeros(n_users)])
    span = np.column_stack([np.diff(bounds)[tastes], np.full(n_users, edges[-1])])
    keys = np.empty(0, np.int64)
    while len(keys) < size:
        draws = rng.multinomial(size // 8 if len(keys) else size, activity / activity.sum())
        user = np.repeat(np.arange(n_users), draws if len(keys) else draws + _LEAST_ACTIVITY)
        mood = rng.choice(len(_MOODS), len(user), p=_MOODS)
        point = low[user, mood] + span[user, mood] * rng.random(len(user))
        item = np.minimum(np.searchsorted(edges, point, side="right") - 1, n_items - 1)
        keys = np.sort(np.concatenate([keys, user * n_items + item]))
        keys = keys[np.diff(keys, prepend=-1) != 0]
    keys = np.delete(keys, rng.choice(len(keys), len(keys) - size, replace=False))
    user, item = np.divmod(keys, n_items)

    liking = 0.9 * (tastes[user, 0] == cluster[item]) + 0.4 * (tastes[user, 1] == cluster[item])
    traits = rng.normal(0, 0.6, (n_users, 2)), rng.normal(0, 0.6, (n_items, 2))
    liking += np.einsum("nd,nd->n", traits[0][user], traits[1][item])
    biases = rng.normal(0, 0.4, n_users)[user] + rng.normal(0, 0.4, n_items)[item]
    rating = np.clip(np.rint(3.0 + liking + biases + rng.normal(0, 0.4, size)), 1, 5)
    users, user = _named("u", user)
    items, item = _named("i", item)
    return Interactions(users, items, user, item, rating.astype(np.float32))


def _named(prefix: str, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids for the numbers in use, padded to keep their order, and indices into those ids."""
    used = np.bincount(numbers) > 0
    digits = len(str(len(used)))
    ids = np.array([f"{prefix}{n:0{digits}}" for n in np.flatnonzero(used).tolist()], object)
    return ids, (np.cumsum(used, dtype=np.int32) - 1)[numbers]
