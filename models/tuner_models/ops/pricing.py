"""One price for each item or group of items, at which lists maximise Σ value + strength · U.

U is a sum of concave functions of the exposures. At the optimum, a price lies between what one more
listing would add to U and what the last one added. Each price walks to that interval by a step of
its own, which halves when it turns, so that tiny and tied scores need no tuning.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from tuner_models.ops.device import kernels

ROUNDS = 30
FIRST_STEP, GROWTH, SHRINKING = 0.03, 1.2, 0.5  # the first as a share of the strength
# Of an exposure per item, over what all items would have if they were listed equally. The Gini
# index itself is linear, so its optimum would jump from one end of the front to the other.
UTILITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "gini": lambda x: 2 * x.log1p(),
    "entropy": lambda x: (x - torch.xlogy(x + 0.1, x + 0.1)) / 2,
}


class Solution(NamedTuple):
    prices: Tensor  # for each owner
    chosen: Tensor  # [users, k] places in the pool
    evenness: float  # the area under the Lorenz curve of the owners' exposures, or their coverage


class Problem:
    """`owners` gives each item's group, or -1. Exposure is taken per item of a group."""

    def __init__(self, items: Tensor, values: Tensor, k: int, target: str, owners: Tensor) -> None:
        self._items, self._values, self._target = items, values, target
        count = int(owners.max()) + 1
        self._owners = torch.cat([owners.where(owners >= 0, count), owners.new_tensor([count])])
        self._sizes = self._owners.bincount()[:count].double()
        self._even = len(items) * k / len(owners)
        places = torch.arange(min(k, items.shape[1]), dtype=torch.int32, device=items.device)
        self.start = Solution(self._sizes * 0, places.repeat(len(items), 1), -torch.inf)

    def by_item(self, prices: Tensor) -> Tensor:
        """With a last entry for empty slots. Items in no group have the median price."""
        return torch.cat([prices, prices.median()[None]]).float()[self._owners]

    def utility(self, exposures: Tensor) -> Tensor:
        """Each owner's term of U."""
        if self._target == "coverage":
            return exposures.clamp(max=1)
        even = self._sizes * self._even
        return even * UTILITIES[self._target](exposures / even)

    def solve(self, strength: float, weaker: Solution) -> Solution:
        """The best lists met on the way from a weaker solution, of those that are no less even."""
        chosen, prices = weaker.chosen.clone(), weaker.prices
        steps, last = torch.full_like(prices, FIRST_STEP * strength), torch.zeros_like(prices)
        best, top, choose = weaker, -torch.inf, kernels(chosen).choose
        for _ in range(ROUNDS + 1):
            listed, value = choose(self._items, self._values, self.by_item(prices), chosen)
            exposures = prices.new_zeros(len(prices) + 1).index_add_(
                0, self._owners, listed.double()
            )[:-1]
            now = self.utility(exposures)
            objective = value + strength * float(now.sum())
            if objective > top and (evenness := self._evenness(exposures)) >= weaker.evenness:
                best, top = Solution(prices, chosen.clone(), evenness), objective
            low = strength * (self.utility(exposures + 1) - now)
            high = strength * (now - self.utility((exposures - 1).clamp(min=0)))
            high = high.where(exposures > 0, torch.inf)
            # A change that all prices share alters no list, so it is made at once.
            prices = prices + (prices.clamp(low, high) - prices).mean()
            wanted = prices.clamp(low, high) - prices
            turn = wanted.sign() * last
            steps *= torch.where(turn < 0, SHRINKING, torch.where(turn > 0, GROWTH, 1.0))
            prices, last = (
                prices + wanted.clamp(-steps, steps),
                wanted.sign().where(wanted != 0, last),
            )
        return best

    def _evenness(self, exposures: Tensor) -> float:
        if self._target == "coverage":
            return float(exposures.count_nonzero())
        cumulative = (exposures / self._sizes).sort().values.cumsum(0)
        return float((cumulative.mean() / cumulative[-1]).nan_to_num())
