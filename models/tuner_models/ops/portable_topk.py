"""Top-k with exact ties in plain torch: what CUDA uses, and testable without a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops.sparse import Sparse

SCORES_PER_BLOCK = 1 << 27
CHUNK = 32


def lay_out_tiers(tiers: np.ndarray, count: int, device: str) -> list[Tensor]:
    """Each tier's items as [chunks, CHUNK], ascending and padded with -1."""
    members = [np.flatnonzero(tiers == tier) for tier in range(count)]
    padded = [np.pad(items, (0, -len(items) % CHUNK), constant_values=-1) for items in members]
    return [torch.tensor(items.reshape(-1, CHUNK), device=device) for items in padded]


def lay_out_masks(masks: Sequence[Sparse]) -> Sequence[Sparse]:
    return masks


def best_of_tiers(
    block: Tensor, first: int, masks: Sequence[Sparse], tiers: list[Tensor], *results: Tensor
) -> None:
    users = slice(first, first + len(block))
    for mask, items, scores in zip(masks, *results, strict=True):
        _best(block, mask[users], tiers, items[users], scores[users])


def _best(
    block: Tensor, hidden: Sparse, tiers: list[Tensor], items: Tensor, scores: Tensor
) -> None:
    block.view(-1).index_fill_(
        0, hidden.row_of_entry.long() * block.shape[1] + hidden.indices, -torch.inf
    )
    items.fill_(-1)
    scores.fill_(-torch.inf)
    length = items.shape[2]
    for tier, chunks in enumerate(tiers):
        # The best items lie in the chunks with the best maxima, so only those need ordering.
        peaks = block[:, chunks.maximum(chunks[:, :1])].amax(2)
        hopefuls = chunks[
            _keys(peaks, chunks[:, 0]).topk(min(length, len(chunks))).indices
        ].flatten(1)
        values = block.gather(1, hopefuls.clamp(min=0)).masked_fill_(hopefuls < 0, -torch.inf)
        best = _keys(values, hopefuls).topk(min(length, values.shape[1])).indices
        values = _without_nan(values.gather(1, best))
        scores[:, tier, : best.shape[1]] = values
        items[:, tier, : best.shape[1]] = hopefuls.gather(1, best).masked_fill_(
            values.isneginf(), -1
        )


def merge(
    items: Tensor, scores: Tensor, bonuses: Tensor, weights: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    shape = (len(bonuses), *items.shape)
    order = _keys(scores, items).flatten(1).argsort(dim=1, descending=True)
    # Each candidate's rank by its own score, which settles ties and orders the list.
    ranks = order.argsort(dim=1).view_as(items).expand(shape)
    taken, chosen = order.new_zeros((*shape[:3], 1)), []
    for weight in weights:
        boosted = scores.expand(shape).gather(3, taken) + bonuses[..., None, None] * weight[:, None]
        beaten = boosted < boosted.amax(2, keepdim=True)
        rank, tier = ranks.gather(3, taken).masked_fill_(beaten, order.shape[1]).min(2, True)
        taken.scatter_add_(2, tier, torch.ones_like(tier))
        chosen.append(rank[:, :, 0])
    listed = torch.cat(chosen, 2)
    listed[..., :k] = listed[..., :k].sort().values
    where = order.expand(len(bonuses), -1, -1).gather(2, listed)
    items, scores = (each.flatten(1).expand(len(bonuses), -1, -1) for each in (items, scores))
    return items.gather(2, where), scores.gather(2, where)


def choose(items: Tensor, values: Tensor, prices: Tensor, chosen: Tensor) -> tuple[Tensor, float]:
    places = (values + prices[items]).topk(chosen.shape[1], sorted=False).indices
    chosen.copy_(places)
    listed = items.gather(1, places)
    total = values.gather(1, places)[listed >= 0].sum(dtype=torch.float64)
    return listed[listed >= 0].bincount(minlength=len(prices)), float(total)


def _without_nan(scores: Tensor) -> Tensor:
    return scores.nan_to_num_(torch.inf, torch.inf, -torch.inf)


def _keys(scores: Tensor, items: Tensor) -> Tensor:
    """Whole numbers that order as the scores do and, among equals, put the lower item first."""
    bits = _without_nan(scores + 0.0).view(torch.int32)  # the sum turns -0 into 0
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)).long() << 32) - items
