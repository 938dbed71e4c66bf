"""Each user's best k candidates at given prices, found from those at the last prices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy import uint32
from torch import Tensor

from tuner_models.ops.cpu.launch import arrays, inner, kernel

if TYPE_CHECKING:
    from numpy import ndarray as Array


def choose(items: Tensor, values: Tensor, prices: Tensor, chosen: Tensor) -> tuple[Tensor, float]:
    """Bring the places in `chosen` up to date. Returns each item's lists, and the sum of values.

    `prices` and the counts have a last entry for empty slots.
    """
    counts = torch.zeros(len(prices), dtype=torch.int64)
    return counts, _choose(*arrays(items, values, prices, chosen, counts))


@inner
def _least(held: Array) -> int:
    at, least = 0, held[0]
    for slot in range(1, len(held)):
        if held[slot] < least:
            at, least = slot, held[slot]
    return at


@kernel
def _choose(items: Array, values: Array, prices: Array, chosen: Array, counts: Array) -> float:
    priced, held = np.empty(items.shape[1], np.float32), np.empty(chosen.shape[1], np.float32)
    empty = uint32(len(prices) - 1)
    total = 0.0
    for user in range(len(items)):
        own, worth, places = items[user], values[user], chosen[user]
        for place in range(len(own)):
            priced[place] = worth[place] + prices[min(uint32(own[place]), empty)]
        for slot in range(len(places)):
            held[slot], priced[uint32(places[slot])] = priced[uint32(places[slot])], -np.inf
        worst = _least(held)
        bar = held[worst]
        for place in range(len(own)):
            if priced[place] > bar:
                held[worst], places[worst] = priced[place], place
                worst = _least(held)
                bar = held[worst]
        for slot in range(len(places)):
            item = items[user, uint32(places[slot])]
            if item >= 0:
                counts[uint32(item)] += 1
                total += values[user, uint32(places[slot])]
    return total
