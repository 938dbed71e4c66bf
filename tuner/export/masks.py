"""Each user's union of several sets of items, as the sorted rows that ranking leaves out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy import uint64

from tuner_models import ops
from tuner_models.ops.compiling import jit
from tuner_models.ops.cpu.simd import lowest_bit


class ItemSets(NamedTuple):
    """CSR in any order. Items of -1 are unknown, and a user whose row is -1 has no set."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    row: np.ndarray  # int64, for each user of a request


class ItemFlags:
    """One set of items for all users, as bits."""

    def __init__(self, items: int) -> None:
        self.items, self.count, self.words = items, 0, np.zeros(-(-items // 64), uint64)

    def add(self, items: np.ndarray, others: bool) -> None:
        """These items, or all the `others`."""
        self.count += _add(self.words, items, others, self.items)


_NO_STARTS, _NO_ITEMS = np.zeros(1, np.int64), np.empty(0, np.int32)


def no_sets(users: int) -> ItemSets:
    return ItemSets(_NO_STARTS, _NO_ITEMS, np.full(users, -1))


def union(
    places: np.ndarray,
    sets: tuple[ItemSets, ItemSets, ItemSets],
    only: ItemSets,
    common: ItemFlags,
) -> ops.Sparse:
    """For the users at these places: their `sets`, what is not in their `only`, and `common`."""
    plain = tuple(map(tuple, (*sets, only)))  # which Numba dispatches on sooner
    indptr, indices, values = _union(places, plain, common.words, common.count, common.items)
    tensor = torch.from_numpy
    return ops.Sparse(tensor(indptr), tensor(indices), tensor(values), common.items)


@jit(nogil=True)
def counts(indptr: np.ndarray, items: np.ndarray, rows: np.ndarray, known: bool) -> np.ndarray:
    """Of the known items in each user's set, or of the unknown ones."""
    found = np.zeros(len(rows), np.int64)
    for user, row in enumerate(rows):
        if row >= 0:
            for item in items[indptr[row] : indptr[row + 1]]:
                found[user] += (item >= 0) == known
    return found


@jit(nogil=True)
def _set(words: np.ndarray, items: np.ndarray, invert: bool, width: int) -> None:
    for item in items:
        if item >= 0:
            words[item >> 6] |= uint64(1) << uint64(item & 63)
    if invert:
        for word in range(len(words)):
            words[word] = ~words[word]
        words[-1] &= ~uint64(0) >> uint64(-width % 64)


@jit(nogil=True)
def _add(words: np.ndarray, items: np.ndarray, invert: bool, width: int) -> int:
    """Returns how many bits are new."""
    added, count = np.zeros_like(words), 0
    _set(added, items, invert, width)
    for word in range(len(words)):
        new = added[word] & ~words[word]
        words[word] |= new
        while new:
            new &= new - uint64(1)
            count += 1
    return count


@jit(nogil=True)
def _union(
    places: np.ndarray, sets: tuple, common: np.ndarray, shared: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room = len(places) * shared
    for kind in range(len(sets)):
        starts, _, rows = sets[kind]
        for place in places:
            row = rows[place]
            if row >= 0:
                room += starts[row + 1] - starts[row] + width * (kind == len(sets) - 1)
    indptr, indices = np.zeros(len(places) + 1, np.int32), np.empty(room, np.int32)
    words, filled = np.empty_like(common), 0
    for user, place in enumerate(places):
        words[:] = 0
        for kind in range(len(sets) - 1, -1, -1):
            starts, items, rows = sets[kind]
            row = rows[place]
            if row >= 0:
                _set(words, items[starts[row] : starts[row + 1]], kind == len(sets) - 1, width)
        for word in range(len(words)):
            bits = words[word] | common[word]
            while bits:
                indices[filled] = word * 64 + lowest_bit(bits)
                filled += 1
                bits &= bits - uint64(1)
        indptr[user + 1] = filled
    return indptr, indices[:filled], np.ones(filled, np.float32)
