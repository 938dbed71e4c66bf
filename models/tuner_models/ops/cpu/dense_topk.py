"""Top-k of a dense product. Scores are judged as they leave the registers, and never stored.

No item scores more than its length times the user's, so each user stops at the items that are too
short to enter their list. The result is exact.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import float32, int64, uint64
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, inner, kernel
from tuner_models.ops.cpu.simd import fma, load, lowest_bit, reaches, splat, store
from tuner_models.ops.cpu.topk_buffer import SIEVE, bar, begin, finish, offer

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.cpu.topk import Tiers
    from tuner_models.ops.cpu.topk_buffer import Masks

PANEL, GROUP = 16, 6  # the items and users whose running sums fill the vector registers
HALF = GROUP // 2  # whose bits fit in one word
STRETCH = 16 * PANEL  # items between two looks at which users still need any
USERS_AT_ONCE = 192  # who share one reading of the items


class Panels(NamedTuple):
    """Item vectors in stretches of one tier each, the longest vectors first."""

    vectors: Array  # [stretches, panels, width, PANEL]
    items: Array  # [stretches, STRETCH], padded with -1
    tier: Array
    lowest: Array  # item
    reach: Array  # the most that an item of the stretch can score with a user of length one


def lay_out_items(right: Tensor, tiers: Tiers) -> Panels:
    vectors = right.numpy(force=True)
    lengths = np.sqrt(np.einsum("di,di->i", vectors, vectors, dtype=float))
    lengths[np.isnan(lengths)] = np.inf
    order = np.argsort(-lengths, kind="stable")
    members = (order[tiers.of_item[order] == tier] for tier in range(len(tiers.bits)))
    padded = [np.pad(each, (0, -len(each) % STRETCH), constant_values=-1) for each in members]
    items = np.concatenate(padded).reshape(-1, STRETCH)
    filled = np.where(items < 0, items[:, :1], items)
    panels = np.empty((len(items), STRETCH // PANEL, len(vectors), PANEL), float32)
    for row, values in enumerate(vectors):
        panels[:, :, row] = values[filled].reshape(len(items), -1, PANEL)
    rounding = 1 + len(vectors) * 2.0**-22  # a float32 sum may exceed its exact bound by this
    first = items[:, 0]
    return Panels(panels, items, tiers.of_item[first], filled.min(1), lengths[first] * rounding)


def best_of_dense(left: Tensor, panels: Panels, masks: Masks, *results: Tensor) -> None:
    """As `best_of_tiers`, for the product of `left` and the items' vectors."""
    work = len(left) * panels.items.size
    in_parts(_of_dense, work, left.contiguous(), *panels, masks, *results)


@kernel
def _of_dense(
    part: int,
    parts: int,
    left: Array,
    vectors: Array,
    members: Array,
    tiers: Array,
    lowest: Array,
    reach: Array,
    masks: Masks,
    items: Array,
    scores: Array,
) -> None:
    size = min(USERS_AT_ONCE, len(left))
    keys = np.empty((size, len(items), *items.shape[2:]), int64)
    sieves, lengths = np.empty((size, SIEVE), int64), np.empty(size)
    active, bars = np.empty(size + GROUP, uint64), np.empty(size + GROUP, float32)
    tile = np.empty(GROUP * PANEL, float32)
    for first in range(part * size, len(left), parts * size):
        users = left[first : first + size]
        for user, vector in enumerate(users):
            begin(keys[user], sieves[user], masks, first + user)
            lengths[user] = np.sqrt(np.sum(vector.astype(np.float64) ** 2))
        for stretch, tier in enumerate(tiers):
            count = 0
            for user in range(len(users)):
                active[count], bars[count] = user, bar(keys[user], tier, lowest[stretch])
                count += not lengths[user] * reach[stretch] < bars[count]
            active[count : count + GROUP], bars[count : count + GROUP] = 0, np.inf
            for panel in range(STRETCH // PANEL):
                for group in range(0, count, GROUP):
                    halves = _tile(
                        users, active[group:], bars[group:], vectors[stretch, panel], tile
                    )
                    if not halves[0] | halves[1]:
                        continue
                    for half, hopeful in enumerate(halves):
                        while hopeful:
                            at = half * HALF * PANEL + lowest_bit(hopeful)
                            hopeful &= hopeful - uint64(1)
                            slot, score = group + at // PANEL, tile[at]
                            item = members[stretch, panel * PANEL + at % PANEL]
                            if slot < count and item >= 0 and not score < bars[slot]:
                                user = int(active[slot])
                                own = keys[user]
                                offer(own, sieves[user], masks, first + user, tier, item, score)
                                bars[slot] = bar(own, tier, lowest[stretch])
        for user in range(len(users)):
            finish(keys[user], items, scores, first + user)


@inner
def _tile(
    users: Array, group: Array, bars: Array, panel: Array, tile: Array
) -> tuple[uint64, uint64]:
    """Score a panel for a group. A bit is set for each score of `tile` that reaches its bar."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0, PANEL)
    for column in range(uint64(len(panel))):
        values = load(panel, int64(column) * PANEL, PANEL)
        s0 = fma(splat(users[group[0], column], PANEL), values, s0)
        s1 = fma(splat(users[group[1], column], PANEL), values, s1)
        s2 = fma(splat(users[group[2], column], PANEL), values, s2)
        s3 = fma(splat(users[group[3], column], PANEL), values, s3)
        s4 = fma(splat(users[group[4], column], PANEL), values, s4)
        s5 = fma(splat(users[group[5], column], PANEL), values, s5)
    low = _kept(s0, 0, bars, tile) | _kept(s1, 1, bars, tile) | _kept(s2, 2, bars, tile)
    return low, _kept(s3, 3, bars, tile) | _kept(s4, 4, bars, tile) | _kept(s5, 5, bars, tile)


@inner
def _kept(sums: object, place: int, bars: Array, tile: Array) -> uint64:
    store(tile, place * PANEL, sums)
    return reaches(sums, splat(bars[place], PANEL)) << uint64(place % HALF * PANEL)
