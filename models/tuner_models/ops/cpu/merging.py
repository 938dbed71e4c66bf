"""Merging each tier's best items into lists, at any bonus."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, kernel, share

if TYPE_CHECKING:
    from numpy import ndarray as Array


def merge(
    items: Tensor, scores: Tensor, bonuses: Tensor, weights: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """The lists of `Candidates.lists`: [lists, users] bonuses, times [places, tiers] weights."""
    shape = (len(bonuses), len(items), items.shape[2])
    listed, values = items.new_empty(shape), scores.new_empty(shape)
    in_parts(_merge, listed.numel() * 8, items, scores, bonuses, weights, k, listed, values)
    return listed, values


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
