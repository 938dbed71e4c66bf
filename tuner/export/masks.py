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


def no_sets(users: int) -> ItemSets:
    return ItemSets(np.zeros(1, np.int64), np.empty(0, np.int32), np.full(users, -1))


def union(
    places: np.ndarray,
    sets: tuple[ItemSets, ItemSets, ItemSets],
    only: ItemSets,
    common: np.ndarray,
) -> ops.Sparse:
    """For the users at these places: their `sets`, what is not in their `only`, and `common`.

    `common` has a flag for each item.
    """
    words = np.zeros(-(-len(common) // 64), uint64)
    words.view(np.uint8)[: -(-len(common) // 8)] = np.packbits(common, bitorder="little")
    plain = [tuple(each) for each in (*sets, only)]  # which Numba dispatches on sooner
    arrays = _union(places, tuple(plain), words, np.count_nonzero(common), len(common))
    indptr, indices, values = map(torch.from_numpy, arrays)
    return ops.Sparse(indptr, indices, values, len(common))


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
                for item in items[starts[row] : starts[row + 1]]:
                    if item >= 0:
                        words[item >> 6] |= uint64(1) << uint64(item & 63)
                if kind == len(sets) - 1:
                    words[:] = ~words
                    words[-1] &= ~uint64(0) >> uint64(-width % 64)
        for word in range(len(words)):
            bits = words[word] | common[word]
            while bits:
                indices[filled] = word * 64 + lowest_bit(bits)
                filled += 1
                bits &= bits - uint64(1)
        indptr[user + 1] = filled
    return indptr, indices[:filled], np.ones(filled, np.float32)
