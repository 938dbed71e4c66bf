"""Re-ranking: a bonus for tail items, on one scale for all users.

An item's score gains strength × scale × its tail membership, and more at lower places. The scale
is the standard deviation of all scores listed without a bonus, so a strength means much the same
for every model.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops import Candidates

WEAKEST = 1e-6  # enough to win a tie
SAMPLED_USERS, PROBES = 512, 48  # for estimating APLT against strength


def bonuses(candidates: Candidates, strengths: list[list[float]], k: int) -> Tensor:
    """A table of strengths in units of score."""
    values = candidates.tail.new_tensor(strengths)
    return values * _scale(candidates, k) if any(map(any, strengths)) else values


def typable(strength: float) -> float:
    """Short enough to be typed back into `fit --strength`."""
    return float(f"{strength:.4g}")


def sweep(candidates: Candidates, count: int, k: int, flat: bool = False) -> list[float]:
    """Up to `count` strengths, from none to lists full of tail items, spread along APLT.

    They are closer together at the top, where accuracy falls fast.
    """
    if count < 2:
        return [0.0]
    some = slice(None, None, -(-len(candidates.items) // SAMPLED_USERS))
    items, scores = (a[some, :, :k].contiguous() for a in (candidates.items, candidates.scores))
    sample = replace(candidates, items=items, scores=scores)
    # Roughly the bonus at which each tail item would take the place of a head item.
    needed = (scores[:, :1].flip(2) - scores[:, 1:]) / (
        candidates.tail[1:, None] - candidates.tail[0]
    )
    needed = needed if flat else needed / sample.growth().flip(0)
    exchanges = needed[needed.isfinite() & (needed >= 0)]
    if not len(exchanges):
        return [0.0]
    scale = _scale(candidates, k)
    shares = torch.linspace(0, 1, PROBES, dtype=needed.dtype, device=needed.device)
    probes = (exchanges.quantile(shares) * 1.01).maximum(WEAKEST * scale)
    listed, _ = sample.lists(probes[:, None], k, flat)
    reached = candidates.membership[listed].sum((1, 2)).cpu().numpy()
    exposure, weakest = np.unique(reached.round(6), return_index=True)
    levels = 1 - (1 - np.arange(1, count) / (count - 1)) ** 1.5
    targets = exposure[0] + levels * (exposure[-1] - exposure[0])
    chosen = np.interp(targets, exposure, (probes / scale).cpu().numpy()[weakest])
    return [0.0, *sorted(set(map(typable, chosen)))]


def _scale(candidates: Candidates, k: int) -> Tensor:
    if candidates.scale is None:
        _, scores = candidates.lists(candidates.tail.new_zeros(1, 1), k)
        listed = scores[..., :k].double()
        listed = listed.where(listed.isfinite(), torch.nan)
        deviation = (listed - listed.nanmean()).square().nanmean().sqrt()
        candidates.scale = deviation.where(deviation > 0, 1.0)
    return candidates.scale
