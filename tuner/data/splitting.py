"""Share out each user's interactions, and put three parts on common axes as a `Split`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tuner.data.ids import positions
from tuner.data.interactions import Interactions, joined, pair_keys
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
    return _in_periods(pairs, *pairs.time <= np.partition(pairs.time, ends)[ends, None])


def split_at(pairs: Interactions, val_start: float, test_start: float) -> Parts:
    assert pairs.time is not None
    return _in_periods(pairs, pairs.time < val_start, pairs.time < test_start)


def _in_periods(pairs: Interactions, in_train: np.ndarray, before_test: np.ndarray) -> Parts:
    train = pairs.where(in_train).compact()  # users who come later are unseen in train
    return train, pairs.where(before_test & ~in_train), pairs.where(~before_test)


def first_time(at_one_moment: bool, *parts: Interactions) -> np.ndarray | float:
    """When `parts` of one file begin, for all users or for each: the cut that precedes them."""
    timed = [(part.user, part.time) for part in parts if part.time is not None and len(part)]
    if at_one_moment or not timed:
        return min((times.min() for _, times in timed), default=np.inf)
    firsts = np.full(len(parts[0].users), np.inf)
    for users, times in timed:
        np.minimum.at(firsts, users, times)
    return firsts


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
        rows, columns = row[known.user], column[known.item]
        fresh = np.ones(len(known), bool)
        if part.items is not train.items:  # parts cut from one file cannot overlap
            earlier = np.concatenate([pair_keys(*each[:2]) for each in parts])
            fresh = ~is_among(pair_keys(rows, columns), earlier)
        parts.append((rows[fresh], columns[fresh], _values(known)[fresh]))
        counts[name] = {
            "unseen_users": strangers,
            "unseen_user_pairs": len(part) - len(known),
            "overlap": int((~fresh).sum()),
            "unseen_item_pairs": int((columns[fresh] >= catalogue).sum()),
        }
    del counts["train"]
    widths = (catalogue, len(items), len(items))
    matrices = [_csr(*part, (len(users), width)) for part, width in zip(parts, widths, strict=True)]
    first, second, third = matrices
    fingerprint = _fingerprint(matrices, users, items)
    facts = _times_and_weights(train, *parts[0][:2], first.shape)
    split = Split(first, second, third, users, items, train.rating is not None, fingerprint, *facts)
    return split, counts


def reunited(split: Split, parts: Sequence[Interactions], seed: int, tested: bool) -> Split:
    """All `parts` as train, and if `tested`, the split's test pairs as test.

    Users that the split lacks follow its own.
    """
    users, items = split.users, split.items[: split.train.shape[1] if tested else None]
    for part in map(Interactions.compact, parts):
        users, items = _extended(users, part.users), _extended(items, part.items)
    # Equal scores go to the lower index, so the new items must not all come last.
    items = items[np.random.default_rng(seed).permutation(len(items)).argsort()]
    parts = [replace(part, later=None) for part in parts]  # those that are left follow the cut
    if split.times is not None:  # a given file that has no times comes last
        last = max(part.time.max(initial=-np.inf) for part in parts if part.time is not None)
        parts = [replace(p, time=np.full(len(p), last)) if p.time is None else p for p in parts]
    pairs, shape = joined(parts).before(np.inf), (len(users), len(items))
    rows = positions(pairs.users, users)[pairs.user]
    columns = positions(pairs.items, items)[pairs.item]
    train, facts = (
        _csr(rows, columns, _values(pairs), shape),
        _times_and_weights(pairs, rows, columns, shape),
    )
    held = (split.test if tested else csr_array(split.test.shape, dtype=np.float32)).tocoo()
    items = _extended(items, split.items[np.unique(held.col)])
    wide = len(users), len(items)
    test = _csr(held.row, positions(split.items, items)[held.col], held.data, wide)
    val = csr_array(wide, dtype=np.float32)
    return Split(train, val, test, users, items, split.has_ratings, split.fingerprint, *facts)


def _extended(ids: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.concatenate([ids, others[positions(others, ids) < 0]])


def _values(pairs: Interactions) -> np.ndarray:
    return np.ones(len(pairs), np.float32) if pairs.rating is None else pairs.rating


def _times_and_weights(
    pairs: Interactions, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """In the order of a matrix's entries."""
    weighted = (pairs.weights != 1).any()
    if pairs.time is None and not weighted:
        return None, None
    order = _csr(rows, columns, np.arange(len(pairs)), shape).data
    times = None if pairs.time is None else pairs.time[order]
    return times, pairs.weights[order].astype(np.float32) if weighted else None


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


def with_events_in_fingerprint(split: Split) -> Split:
    """A run must notice when the times or weights that its models read have changed."""
    if not (arrays := [each for each in (split.times, split.weights) if each is not None]):
        return split
    digest = hashlib.sha256(split.fingerprint.encode())
    for array in arrays:
        digest.update(array)
    return replace(split, fingerprint=digest.hexdigest()[:16])


def _fingerprint(matrices: list[csr_array], users: np.ndarray, items: np.ndarray) -> str:
    digest = hashlib.sha256()
    for matrix in matrices:
        for array in (matrix.indptr, matrix.indices, matrix.data):
            digest.update(array)
    for ids in (users, items):
        digest.update("\n".join([*ids, ""]).encode())
    return digest.hexdigest()[:16]
