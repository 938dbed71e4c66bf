"""Share out each user's interactions, and put three parts on common axes as a `Split`."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from tuner.data.ids import positions
from tuner.data.interactions import Interactions
from tuner.data.split import Split

# Each use of the seed has its own stream, so that none can shift another.
_SPLIT_STREAM, _VALIDATION_STREAM, _CATALOGUE_STREAM = 1, 2, 3

Parts = tuple[Interactions, Interactions, Interactions]


def split_per_user(
    pairs: Interactions, val: float, test: float, seed: int, stream: int = _SPLIT_STREAM
) -> Parts:
    """Hold out these shares of each user's pairs, leaving at least one in train.

    Counts are rounded up or down at random, so users with few items give their fair share.
    """
    rng = np.random.default_rng([seed, stream])
    counts = np.bincount(pairs.user, minlength=len(pairs.users))
    rounding = rng.random(len(counts))
    held, tested = ((counts * share + rounding).astype(np.int64) for share in (val + test, test))
    return _hold_out(pairs, held, tested, rng)


def leave_one_out(pairs: Interactions, validation: bool, seed: int) -> Parts:
    """One pair of each user for test and one for validation, as far as train keeps one."""
    rng = np.random.default_rng([seed, _SPLIT_STREAM])
    return _hold_out(pairs, 1 + validation, 1, rng)


def _hold_out(
    pairs: Interactions, held: np.ndarray | int, tested: np.ndarray | int, rng: np.random.Generator
) -> Parts:
    """Take `held` pairs from each user, of which `tested` for test.

    They are the latest if the pairs have times. Chance settles ties, or else everything.
    """
    counts = np.bincount(pairs.user, minlength=len(pairs.users))
    leaving = np.minimum(held, counts - 1)
    # Stable, so that equal draws fall the same way on every processor.
    draws = (pairs.user.astype(np.int64) << 32) | rng.integers(2**32, size=len(pairs))
    if pairs.time is None:
        order = np.argsort(draws, kind="stable")
    else:
        order = np.lexsort((draws, -pairs.time, pairs.user))
    rank = np.empty(len(pairs), np.int64)
    rank[order] = np.arange(len(pairs))
    rank -= (np.cumsum(counts) - counts)[pairs.user]
    in_test, in_train = rank < np.minimum(tested, leaving)[pairs.user], rank >= leaving[pairs.user]
    return pairs.where(in_train), pairs.where(~in_train & ~in_test), pairs.where(in_test)


def split_at_moments(pairs: Interactions, val: float, test: float) -> Parts:
    """Hold out the latest pairs of all. Equal times stay together, in the earlier part."""
    assert pairs.time is not None
    ends = [max(1, round(len(pairs) * (1 - share))) - 1 for share in (val + test, test)]
    in_train, before_test = pairs.time <= np.partition(pairs.time, ends)[ends, None]
    train = pairs.where(in_train).compact()  # users who come later are unseen in train
    return train, pairs.where(before_test & ~in_train), pairs.where(~before_test)


def hold_out_validation(
    train: Interactions, share: float, seed: int, at_one_moment: bool
) -> tuple[Interactions, Interactions]:
    if at_one_moment:
        return split_at_moments(train, share, 0.0)[:2]
    return split_per_user(train, share, 0.0, seed, _VALIDATION_STREAM)[:2]


def _used(ids: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes, minlength=len(ids)) > 0


def assemble(
    train: Interactions, val: Interactions, test: Interactions, seed: int
) -> tuple[Split, dict[str, dict[str, int]]]:
    """The split, and for val and test the counts of what was dropped or is unseen in train.

    A part loses the pairs that an earlier part has, so no part depends on a later one.
    """
    users = train.users
    used = np.flatnonzero(_used(train.items, train.item))
    order = used[np.random.default_rng([seed, _CATALOGUE_STREAM]).permutation(len(used))]
    items, catalogue = train.items[order], len(order)
    column = np.full(len(train.items), -1, np.int32)
    column[order] = np.arange(catalogue)
    numbered = train.items  # the ids that `column` is for, which parts of one file share
    parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    counts = {}
    for name, part in (("train", train), ("val", val), ("test", test)):
        row = positions(part.users, users)
        if part.items is not numbered:
            numbered, column = part.items, positions(part.items, items)
        strangers = int((_used(part.users, part.user) & (row < 0)).sum())
        known = part.where(row[part.user] >= 0) if strangers else part
        new = _used(part.items, known.item) & (column < 0)
        column[new] = len(items) + np.arange(new.sum())
        items = np.concatenate([items, part.items[new]])
        values = np.ones(len(known), np.float32) if known.rating is None else known.rating
        rows, columns = row[known.user], column[known.item]
        fresh = np.ones(len(known), bool)
        if part.items is not train.items:  # parts cut from one file cannot overlap
            earlier = np.concatenate([pair_keys(*each[:2]) for each in parts])
            fresh = ~is_among(pair_keys(rows, columns), earlier)
        parts.append((rows[fresh], columns[fresh], values[fresh]))
        counts[name] = {
            "unseen_users": strangers,
            "unseen_user_pairs": len(part) - len(known),
            "overlap": int((~fresh).sum()),
            "unseen_item_pairs": int((columns[fresh] >= catalogue).sum()),
        }
    del counts["train"]
    widths = (catalogue, len(items), len(items))
    matrices = [_csr(*part, (len(users), width)) for part, width in zip(parts, widths, strict=True)]
    fingerprint, facts = _fingerprint(matrices, users, items), [train.time, train.weight]
    time, weight = (
        x if x is None else _csr(*parts[0][:2], x, matrices[0].shape).data for x in facts
    )
    rated, (first, second, third) = train.rating is not None, matrices
    return Split(first, second, third, users, items, rated, fingerprint, time, weight), counts


def reunited(split: Split, parts: Sequence[Interactions], seed: int) -> Split:
    """All `parts` as train. Users and items that the split lacks follow its own."""
    users, items, keys = split.users, split.items, []
    for part in map(Interactions.compact, parts):
        users = np.concatenate([users, part.users[positions(part.users, users) < 0]])
        items = np.concatenate([items, part.items[positions(part.items, items) < 0]])
        keys.append(
            (positions(part.users, users)[part.user], positions(part.items, items)[part.item])
        )
    rows, columns = map(np.concatenate, zip(*keys, strict=True))
    # Equal scores go to the lower index, so the new items must not all come last.
    place = np.random.default_rng(seed).permutation(len(items)).astype(np.int32)
    first = np.unique(pair_keys(rows, place[columns]), return_index=True)[1]  # files may overlap

    def joined(name: str, absent: float) -> np.ndarray:
        found = (
            np.full(len(p), absent, np.float32) if (x := getattr(p, name)) is None else x
            for p in parts
        )
        return np.concatenate(list(found))[first]

    train = _csr(rows[first], place[columns[first]], joined("rating", 1), (len(users), len(items)))
    nothing, times = csr_array(train.shape, dtype=np.float32), None
    if split.times is not None:
        times = joined("time", split.times.max())  # a given test file has none, and comes last
    facts = split.has_ratings, split.fingerprint, times, joined("weight", 1)
    return Split(train, nothing, nothing, users, items[place.argsort()], *facts)


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One integer for each pair."""
    return (rows.astype(np.int64) << 32) | columns


def is_among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin`, which is several times slower on keys that come user by user."""
    others = np.sort(np.append(others, np.iinfo(np.int64).max))
    return others[np.searchsorted(others, keys)] == keys


def _csr(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    matrix = csr_array((values, (rows, columns)), shape=shape)
    matrix.sort_indices()
    return matrix


def _fingerprint(matrices: list[csr_array], users: np.ndarray, items: np.ndarray) -> str:
    digest = hashlib.sha256()
    for matrix in matrices:
        for array in (matrix.indptr, matrix.indices, matrix.data):
            digest.update(array)
    for ids in (users, items):
        digest.update("\n".join([*ids, ""]).encode())
    return digest.hexdigest()[:16]
