"""Share out each user's interactions, and put three parts on common axes as a `Split`."""

import hashlib
from collections.abc import Iterable
from itertools import repeat

import numpy as np
from scipy.sparse import csr_array

from tuner.data.interactions import Interactions
from tuner.data.split import Split

# Each use of the seed has its own stream, so that none can shift another.
_SPLIT_STREAM, _TENTH_STREAM, _CATALOGUE_STREAM = 1, 2, 3


def split_per_user(
    pairs: Interactions, val: float, test: float, seed: int, stream: int = _SPLIT_STREAM
) -> tuple[Interactions, Interactions, Interactions]:
    """Hold out these shares of each user's pairs at random, leaving at least one in train.

    Counts are rounded up or down at random, so users with few items give their fair share.
    """
    rng = np.random.default_rng([seed, stream])
    counts = np.bincount(pairs.user, minlength=len(pairs.users))
    rounding = rng.random(len(counts))
    held = np.minimum((counts * (val + test) + rounding).astype(np.int64), counts - 1)
    tested = np.minimum((counts * test + rounding).astype(np.int64), held)
    # Stable, so that equal draws fall the same way on every processor.
    draws = (pairs.user.astype(np.int64) << 32) | rng.integers(2**32, size=len(pairs))
    rank = np.empty(len(pairs), np.int64)
    rank[np.argsort(draws, kind="stable")] = np.arange(len(pairs))
    rank -= (np.cumsum(counts) - counts)[pairs.user]
    in_test, in_train = rank < tested[pairs.user], rank >= held[pairs.user]
    return pairs.where(in_train), pairs.where(~in_train & ~in_test), pairs.where(in_test)


def hold_out_tenth(train: Interactions, seed: int) -> tuple[Interactions, Interactions]:
    return split_per_user(train, 0.1, 0.0, seed, _TENTH_STREAM)[:2]


def positions(ids: Iterable[str], among: np.ndarray) -> np.ndarray:
    """Each id's index in `among`, or -1."""
    index = dict(zip(among.tolist(), range(len(among)), strict=True))
    return np.fromiter(map(index.get, ids, repeat(-1)), np.int32)


def _used(ids: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes, minlength=len(ids)) > 0


def assemble(
    train: Interactions, val: Interactions, test: Interactions, seed: int
) -> tuple[Split, dict[str, dict[str, int]]]:
    """The split, and for val and test the counts of what was dropped or is unseen in train.

    A part loses the pairs that an earlier part has, so no part depends on a later one.
    """
    users = train.users
    items = train.items[_used(train.items, train.item)]
    items = items[np.random.default_rng([seed, _CATALOGUE_STREAM]).permutation(len(items))]
    catalogue = len(items)
    parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    counts = {}
    for name, part in (("train", train), ("val", val), ("test", test)):
        row, column = positions(part.users, users), positions(part.items, items)
        strangers = int((_used(part.users, part.user) & (row < 0)).sum())
        known = part.where(row[part.user] >= 0) if strangers else part
        new = _used(part.items, known.item) & (column < 0)
        column[new] = len(items) + np.arange(new.sum())
        items = np.concatenate([items, part.items[new]])
        values = np.ones(len(known), np.float32) if known.rating is None else known.rating
        rows, columns = row[known.user], column[known.item]
        fresh = np.ones(len(known), bool)
        if part.items is not train.items:  # parts cut from one file cannot overlap
            for earlier_rows, earlier_columns, _ in parts:
                fresh &= ~np.isin(
                    pair_keys(rows, columns),
                    pair_keys(earlier_rows, earlier_columns),
                    assume_unique=True,
                )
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
    rated = train.rating is not None
    fingerprint = _fingerprint(matrices, users, items)
    return Split(matrices[0], matrices[1], matrices[2], users, items, rated, fingerprint), counts


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One integer for each pair."""
    return (rows.astype(np.int64) << 32) | columns


def _csr(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
    matrix = csr_array((values, columns, starts.astype(np.int32)), shape=shape)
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
