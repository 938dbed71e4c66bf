"""Top-k lists at any re-ranking strength, from one pass over the scores.

The bonus for tail items takes few distinct values, so the items fall into a few tiers. The best k
of each tier contain the best k of the whole catalogue at every strength.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.device import kernels
from tuner_models.ops.sparse import Sparse

Factors = tuple[Tensor | Sparse, Tensor | Sparse]


@dataclass
class Candidates:
    """Each user's best items of each tier, [users, tiers, length]. Empty slots hold -1 and -inf."""

    items: Tensor
    scores: Tensor
    tail: Tensor  # each tier's tail membership, ascending
    membership: Tensor  # each item's, and a last zero for empty slots
    source: Any = None  # a `Source`, for a re-ranker that needs other candidates
    _deviation: Tensor | None = None

    def best(self, length: int) -> Candidates:
        """The first `length` of each tier."""
        items, scores = (each[:, :, :length].contiguous() for each in (self.items, self.scores))
        return replace(self, items=items, scores=scores)

    def pooled(self) -> tuple[Tensor, Tensor]:
        """Items and scores of all tiers, [users, candidates], best first."""
        items, place = self.items.flatten(1).sort(stable=True)
        scores, order = self.scores.flatten(1).gather(1, place).sort(descending=True, stable=True)
        return items.gather(1, order), scores

    def deviation(self, k: int) -> Tensor:
        """Of the scores in the plain top-k lists, or 1 if they are all equal."""
        if self._deviation is None:
            listed = self.lists(self.tail.new_zeros(1, 1), k)[1][..., :k].double()
            listed = listed.where(listed.isfinite(), torch.nan)
            found = (listed - listed.nanmean()).square().nanmean().sqrt()
            self._deviation = found.where(found > 0, 1.0)
        return self._deviation

    def lists(self, bonuses: Tensor, k: int, flat: bool = False) -> tuple[Tensor, Tensor]:
        """Items and scores, [lists, users, length], with `bonus × tail` added to choose them.

        `bonuses` is [lists, users], or [lists, 1] for the same to all. Places are filled from
        the top and, unless the bonus is `flat`, it is divided by each place's discount in nDCG: an
        exchange lower in the list costs less accuracy, and gains the same exposure.

        The first k are then put back in the order of their own scores: the bonus has already won
        a tail item its place, and moving it above better items would only cost accuracy.
        """
        bonuses = bonuses.expand(-1, len(self.items)).contiguous()
        growth = self.growth()
        weights = (torch.ones_like(growth) if flat else growth)[:, None] * self.tail
        return kernels(self.items).merge(self.items, self.scores, bonuses, weights, k)

    def growth(self) -> Tensor:
        """log2(1 + place), for each place of a list."""
        return self.tail.new_tensor(np.log2(np.arange(self.items.shape[2]) + 2))


class Ranker:
    """Finds candidates block by block. Equal scores go to the lower item index."""

    def __init__(self, tail: np.ndarray, length: int, device: str) -> None:
        levels, tiers = np.unique(tail, return_inverse=True)
        self._tail = torch.tensor(levels, dtype=torch.float64, device=device)
        self._membership = self._tail.new_tensor(np.append(tail, 0))
        self._items, self._length = len(tail), length
        self._tiers = kernels(self._tail).lay_out_tiers(tiers, len(levels), device)
        self._of_item, self._like = tail, dict[tuple[int, bool], Ranker]()
        self._panels: tuple[weakref.ref[Tensor], Any] | None = None

    def like(self, length: int, tiered: bool) -> Ranker:
        """For the same items, with or without their tiers."""
        if (key := (length, tiered)) not in self._like:
            self._like[key] = Ranker(self._of_item * tiered, length, str(self._tail.device))
        return self._like[key]

    def candidates(
        self,
        score: Callable[[slice], Tensor],
        masks: Sequence[Sparse],
        factors: Factors | None = None,
    ) -> list[Candidates]:
        """One result for each mask, leaving out its items and those of the masks before it.

        `factors` are two matrices whose product is the scores, which the CPU then never stores.
        """
        users, device = masks[0].shape[0], self._tail.device
        shape = (len(masks), users, len(self._tail), self._length)
        items = torch.empty(shape, dtype=torch.int32, device=device)
        scores = torch.empty(shape, dtype=torch.float32, device=device)
        hidden = kernels(scores).lay_out_masks(masks)
        if not (factors and scores.is_cpu and self._fused(*factors, hidden, items, scores)):
            for block in user_blocks(users, self._items, scores):
                values = score(block).contiguous()
                self._check(tuple(values.shape), block.stop - block.start)
                kernels(scores).best_of_tiers(
                    values, block.start, hidden, self._tiers, items, scores
                )
                del values  # so that the next block reuses its memory
        return [
            Candidates(*pair, self._tail, self._membership)
            for pair in zip(items, scores, strict=True)
        ]

    def _fused(
        self, left: Tensor | Sparse, right: Tensor | Sparse, hidden: Any, *results: Tensor
    ) -> bool:
        from tuner_models.ops.cpu import dense_topk, topk

        if left.shape[1] != right.shape[0]:
            return False
        self._check((left.shape[0], right.shape[1]), results[0].shape[1])
        if isinstance(left, Sparse) and isinstance(right, Sparse):
            topk.best_of_sparse(left, right, hidden, self._tiers, *results)
        elif isinstance(left, Tensor) and isinstance(right, Tensor):
            if self._panels is None or self._panels[0]() is not right:  # an export asks often
                self._panels = weakref.ref(right), dense_topk.lay_out_items(right, self._tiers)
            dense_topk.best_of_dense(left, self._panels[1], hidden, *results)
        else:
            return False
        return True

    def _check(self, shape: tuple[int, ...], users: int) -> None:
        if shape != (users, self._items):
            raise ValueError(f"expected {self._items} scores for each user, got {shape}")


def user_blocks(users: int, items: int, like: Tensor) -> list[slice]:
    """Blocks of users whose scores suit the device that `like` is on."""
    size = max(64, kernels(like).SCORES_PER_BLOCK // items // 64 * 64)
    return [slice(start, min(start + size, users)) for start in range(0, users, size)]
