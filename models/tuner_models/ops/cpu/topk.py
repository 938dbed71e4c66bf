"""Masking and top-k: of a block of scores, or of a sparse product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import float32, int64, uint32, uint64
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, inner, kernel, share
from tuner_models.ops.cpu.products import add_row_product, csr
from tuner_models.ops.cpu.simd import load, lowest_bit, reaches, splat
from tuner_models.ops.cpu.topk_buffer import SIEVE, admits, bar, begin, finish, offer

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.cpu.products import Csr
    from tuner_models.ops.cpu.topk_buffer import Masks
    from tuner_models.ops.sparse import Sparse

SCORES_PER_BLOCK = 1 << 23
SCAN_SPEED = 32  # scores that a scan passes in the time that one term of a product is revisited


class Tiers(NamedTuple):
    of_item: Array
    bits: Array  # [tiers, words]: a bit for each item of the tier


def lay_out_tiers(tiers: Array, count: int, device: str) -> Tiers:
    members = np.zeros((count, -(-len(tiers) // 64) * 64), bool)
    members[tiers, np.arange(len(tiers))] = True
    return Tiers(tiers.astype(uint32), np.packbits(members, 1, "little").view(uint64))


def lay_out_masks(masks: Sequence[Sparse]) -> Masks:
    offsets = np.cumsum([0, *(len(mask.indices) for mask in masks[:-1])])
    starts = np.stack([mask.indptr.numpy() for mask in masks]) + offsets[:, None]
    return starts, np.concatenate([mask.indices.numpy() for mask in masks])


def best_of_tiers(block: Tensor, first: int, masks: Masks, tiers: Tiers, *results: Tensor) -> None:
    """Fill in each tier's best, for the users from `first`. NaN comes out as +inf."""
    in_parts(_of_block, block.numel(), block, first, masks, tiers.bits, *results)


def best_of_sparse(
    left: Sparse, right: Sparse, masks: Masks, tiers: Tiers, *results: Tensor
) -> None:
    """The same for a sparse product, one user at a time."""
    work = left.shape[0] * right.columns
    in_parts(_of_sparse, work, csr(left), csr(right), masks, *tiers, *results)


@inner
def _scan(values: Array, bits: Array, keys: Array, sieve: Array, masks: Masks, row: int) -> None:
    for tier in range(len(bits)):
        least = bar(keys, tier, 0)
        for word in range(bits.shape[1]):
            hopeful = bits[tier, word]
            if (word + 1) * 64 <= len(values):
                hopeful &= reaches(load(values, word * 64, 64), splat(least, 64))
            while hopeful:
                item = word * 64 + lowest_bit(hopeful)
                hopeful &= hopeful - uint64(1)
                score = values[uint64(item)]
                if not score < least:
                    offer(keys, sieve, masks, row, tier, item, score)
                    least = bar(keys, tier, item)


@kernel
def _of_block(
    part: int,
    parts: int,
    block: Array,
    first: int,
    masks: Masks,
    bits: Array,
    items: Array,
    scores: Array,
) -> None:
    keys, sieve = np.empty((len(items), *items.shape[2:]), int64), np.empty(SIEVE, int64)
    start, stop = share(part, parts, len(block))
    for row in range(first + start, first + stop):
        begin(keys, sieve, masks, row)
        _scan(block[row - first], bits, keys, sieve, masks, row)
        finish(keys, items, scores, row)


@kernel
def _of_sparse(
    part: int,
    parts: int,
    left: Csr,
    right: Csr,
    masks: Masks,
    of_item: Array,
    bits: Array,
    items: Array,
    scores: Array,
) -> None:
    keys, sieve = np.empty((len(items), *items.shape[2:]), int64), np.empty(SIEVE, int64)
    sums, seen = np.zeros(len(of_item), float32), np.full(len(of_item), -1, np.int32)
    start, stop = share(part, parts, items.shape[1])
    for row in range(start, stop):
        begin(keys, sieve, masks, row)
        if add_row_product(left, row, right, sums) * SCAN_SPEED > len(sums):
            _scan(sums, bits, keys, sieve, masks, row)
            sums[:] = 0
        else:
            for via in left[1][left[0][row] : left[0][row + 1]]:
                for item in right[1][right[0][via] : right[0][via + 1]]:
                    if seen[item] != row:
                        tier, score, sums[item], seen[item] = of_item[item], sums[item], 0, row
                        if admits(keys, tier, item, score):
                            offer(keys, sieve, masks, row, tier, item, score)
            _offer_zeros(seen, bits, keys, sieve, masks, row)
        finish(keys, items, scores, row)


@inner
def _offer_zeros(
    seen: Array, bits: Array, keys: Array, sieve: Array, masks: Masks, row: int
) -> None:
    """Items that the product did not reach fill any room that is left, the lowest first."""
    for tier in range(len(bits)):
        for word in range(bits.shape[1]):
            members = bits[tier, word]
            if not admits(keys, tier, word * 64, float32(0)):
                break
            while members:
                item = word * 64 + lowest_bit(members)
                members &= members - uint64(1)
                if seen[item] != row and admits(keys, tier, item, float32(0)):
                    offer(keys, sieve, masks, row, tier, item, float32(0))
