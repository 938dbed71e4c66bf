"""Candidates that hold each item's best users as well as each user's best items.

Prices move exposure to items that are in nobody's top k. Which users such an item suits best is
told by one threshold for each item, so the same rule gives candidates to a user who comes later.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.ranking import Ranker, user_blocks
from tuner_models.ops.sparse import Sparse

DEPTH = 2  # times k: candidates from each tier, and from the items that the user suits
SAMPLED_BEST = 4  # users of the sample that lie above an item's threshold, at least
TYPICAL_OF = 101  # items whose median score is a user's zero; the catalogue is in random order
# Noise breaks ties, or whole groups of users would switch at one price.
NOISE, OFFSETS = 0.1, 1 << 16


class Pool(NamedTuple):
    """[users, candidates], best first. Empty slots hold -1 and -inf."""

    items: Tensor
    scores: Tensor
    values: Tensor  # what listing the item is worth: about 1 for a usual top-k item


class Source:
    """Scores and their masks, to be read again block by block."""

    def __init__(
        self, score: Callable[[slice], Tensor], masks: Sequence[Sparse], ranker: Ranker
    ) -> None:
        self._score, self._masks, self._ranker = score, masks, ranker
        self._users, self._items = masks[0].shape
        self.kept: dict[Any, Any] = {}  # what re-rankers have derived from it

    @torch.no_grad()
    def survey(self, k: int) -> tuple[Tensor, Tensor]:
        """From a sample of users: the items' thresholds, and the usual height of a user's top k.

        As many users reach an item's threshold as would list it if all items were listed equally.
        """
        share = min(1.0, k / self._items)
        stride = max(1, int(self._users * share / SAMPLED_BEST))
        size = min(self._blocks()[0].stop, -(-self._users // (16 * stride)))
        blocks = [
            slice(at, min(at + size, self._users)) for at in range(0, self._users, size * stride)
        ]
        wanted = max(1, round(share * sum(block.stop - block.start for block in blocks)))
        best, heights = self._masks[0].values.new_full((self._items, wanted), -torch.inf), []
        for block in blocks:
            scores = self._score(block).contiguous()
            scale = _Scale(scores, self._best(scores, block, k, tiered=False), k)
            scaled = scale.noisy(scores)
            for rows in (mask[block] for mask in self._masks):
                scaled[rows.row_of_entry, rows.indices] = -torch.inf
            best = torch.cat([best, scaled.T], 1).topk(wanted, sorted=False).values
            heights.append(scale.height)
        return best.amin(1).nan_to_num(neginf=0.0), torch.cat(heights).median()

    @torch.no_grad()
    def pool(self, thresholds: Tensor, usual: Tensor, k: int, length: int) -> Pool:
        own_depth = min(max(DEPTH * k, length), self._items)
        for block in self._blocks():
            scores = self._score(block).contiguous()
            own = self._best(scores, block, own_depth, tiered=True)
            scale = _Scale(scores, own, k)
            suited = self._best(
                scale.noisy(scores).sub_(thresholds), block, DEPTH * k, tiered=False
            )
            items = torch.cat([own, suited], 1).sort().values
            items[:, 1:].masked_fill_(items[:, 1:] == items[:, :-1], -1)
            found, order = _gather(scores, items).sort(descending=True, stable=True)
            items = items.gather(1, order)
            part = items, found, scale.values(items, found, usual)
            if not block.start:
                pool = Pool(*(each.new_empty(self._users, each.shape[1]) for each in part))
            for whole, each in zip(pool, part, strict=True):
                whole[block] = each
        return pool

    def _blocks(self) -> list[slice]:
        return user_blocks(self._users, self._items, self._masks[0].values)

    def _best(self, scores: Tensor, block: slice, length: int, tiered: bool) -> Tensor:
        # On CUDA, ranking overwrites masked scores, which would move a user's zero.
        found = self._ranker.like(length, tiered).candidates(
            lambda rows: scores[rows] if scores.is_cpu else scores[rows].clone(),
            [mask[block] for mask in self._masks],
        )
        return found[-1].items.flatten(1)


class _Scale:
    """Each user's scores from 0 for a typical item to 1 for the mean of their top k."""

    def __init__(self, scores: Tensor, best: Tensor, k: int) -> None:
        items = best.sort().values
        top, place = _gather(scores, items).sort(descending=True, stable=True)
        top, self._k = top[:, :k], k
        typical = scores[:, :TYPICAL_OF]
        self._zero = (
            typical.where(typical.isfinite(), torch.nan).nanmedian(1, True).values.nan_to_num()
        )
        height = top.where(top.isfinite(), torch.nan).nanmean(1, keepdim=True) - self._zero
        self.height = height.where(height > 0, 1.0)
        # By their best items, as a user who brings only a history has no number.
        listed = items.gather(1, place[:, :k]).long() + 1
        self._offsets = (listed * listed).sum(1) % OFFSETS
        self._noise = _noise(scores.shape[1], scores.device)

    def noisy(self, scores: Tensor) -> Tensor:
        noise = self._noise.unfold(0, scores.shape[1], 1).index_select(0, self._offsets)
        return noise.addcmul_(scores, 1 / self.height).sub_(self._zero / self.height)

    def values(self, items: Tensor, scores: Tensor, usual: Tensor) -> Tensor:
        """Losing an item costs more the higher it stood, as nDCG discounts by place.

        High scores are partly a sign of likelier hits, and partly of a longer history. So they are
        scaled halfway between the user's own height and the usual one.
        """
        places = torch.arange(items.shape[1], device=items.device).clamp(max=self._k - 1)
        discount = float(np.log2(self._k + 1)) / (places + 2).log2()
        noise = self._noise[self._offsets[:, None] + items.clamp(min=0)]
        return (scores - self._zero) * discount / (self.height.sqrt() * usual.sqrt()) + noise


def _gather(scores: Tensor, items: Tensor) -> Tensor:
    return scores.gather(1, items.long().clamp(min=0)).masked_fill_(items < 0, -torch.inf)


@cache
def _noise(items: int, device: torch.device) -> Tensor:
    """A user's noise is a window of this. RandomState's stream is fixed, as exports rely on it."""
    drawn = NOISE * np.random.RandomState(0).random_sample(items + OFFSETS)
    return torch.tensor(drawn, dtype=torch.float32, device=device)
