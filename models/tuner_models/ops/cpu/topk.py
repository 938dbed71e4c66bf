"""Masking and top-k in one pass over a block of scores, and merging tiers into lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy import uint64
from torch import Tensor

from tuner_models.ops.cpu.lanes import above, load, lowest_bit, splat
from tuner_models.ops.cpu.launch import in_parts, kernel, share

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.sparse import Sparse

SCORES_PER_BLOCK = 1 << 22


def lay_out_tiers(tiers: Array, count: int, device: str) -> Array:
    """[tiers, words]: a bit for each item of the tier."""
    members = np.zeros((count, -(-len(tiers) // 64) * 64), bool)
    members[tiers, np.arange(len(tiers))] = True
    return np.packbits(members, axis=1, bitorder="little").view(uint64)


def best_of_tiers(
    block: Tensor, mask: Sparse, first: int, tiers: Array, items: Tensor, scores: Tensor
) -> None:
    """Set the mask's items to -inf, then fill in each tier's best. NaN comes out as +inf."""
    in_parts(_best, block.numel(), block, mask.indptr[first:], mask.indices, tiers, items, scores)


def merge(
    items: Tensor, scores: Tensor, bonuses: Tensor, weights: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """The lists of `Candidates.lists`: [lists, users] bonuses, times [places, tiers] weights."""
    shape = (len(bonuses), len(items), items.shape[2])
    listed, values = items.new_empty(shape), scores.new_empty(shape)
    in_parts(_merge, listed.numel() * 8, items, scores, bonuses, weights, k, listed, values)
    return listed, values


@kernel
def _best(
    part: int,
    parts: int,
    block: Array,
    indptr: Array,
    masked: Array,
    tiers: Array,
    items: Array,
    scores: Array,
) -> None:
    columns, last = block.shape[1], items.shape[2] - 1
    start, stop = share(part, parts, len(block))
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            block[row, masked[entry]] = -np.inf
        for tier in range(len(tiers)):
            best, values = items[row, tier], scores[row, tier]
            for place in range(last + 1):
                best[place], values[place] = -1, -np.inf
            bar = values[last]
            for word in range(tiers.shape[1]):
                hopeful = tiers[tier, word]
                if (word + 1) * 64 <= columns:
                    hopeful &= above(load(block, row * columns + word * 64, 64), splat(bar, 64))
                while hopeful:
                    item = word * 64 + lowest_bit(hopeful)
                    hopeful &= hopeful - uint64(1)
                    score = block[row, uint64(item)]
                    if score <= bar:
                        continue
                    if score != score:
                        score = np.float32(np.inf)
                    at = uint64(last)
                    while at > uint64(0) and values[at - uint64(1)] < score:
                        best[at], values[at] = best[at - uint64(1)], values[at - uint64(1)]
                        at -= uint64(1)
                    best[at], values[at] = item, score
                    bar = values[last]


@kernel
def _merge(
    part: int,
    parts: int,
    items: Array,
    scores: Array,
    bonuses: Array,
    weights: Array,
    k: int,
    listed: Array,
    values: Array,
) -> None:
    tiers, length = items.shape[1:]
    taken = np.zeros(tiers, np.int64)
    start, stop = share(part, parts, len(items))
    for user in range(start, stop):
        for sweep in range(len(bonuses)):
            bonus = bonuses[sweep, user]
            for tier in range(tiers):
                taken[tier] = 0
            for place in range(length):
                winner, top, score, item = 0, -np.inf, np.float32(-np.inf), -1
                for tier in range(tiers):
                    own, other = scores[user, tier, taken[tier]], items[user, tier, taken[tier]]
                    boosted = own + bonus * weights[place, tier]
                    if boosted > top or (
                        boosted == top and (own > score or (own == score and other < item))
                    ):
                        winner, top, score, item = tier, boosted, own, other
                taken[winner] += 1
                at = place
                while 0 < at < k and (
                    values[sweep, user, at - 1] < score
                    or (values[sweep, user, at - 1] == score and listed[sweep, user, at - 1] > item)
                ):
                    listed[sweep, user, at] = listed[sweep, user, at - 1]
                    values[sweep, user, at] = values[sweep, user, at - 1]
                    at -= 1
                listed[sweep, user, at], values[sweep, user, at] = item, score
