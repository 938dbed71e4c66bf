"""Re-ranking: a bonus for tail items, on one scale for all users.

An item's score gains strength × scale × its tail membership. The scale is the standard deviation
of all scores listed without a bonus, so a strength means much the same for every model.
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


def bonuses(candidates: Candidates, strengths: list[float], k: int) -> Tensor:
    """The strengths in units of score."""
    values = candidates.tail.new_tensor(strengths)
    return values * _scale(candidates, k) if any(strengths) else values


def sweep(candidates: Candidates, count: int, k: int, offset: float = 0.0) -> list[float]:
    """Up to `count` strengths, from none to lists full of tail items, spread along APLT.

    They are closer together at the top, where accuracy falls fast. `offset`, in [0, 1), shifts them
    by that share of a step, so that different trials fill in each other's gaps.
    """
    if count < 2:
        return [0.0]
    some = slice(None, None, -(-len(candidates.items) // SAMPLED_USERS))
    items, scores = (a[some, :, :k].contiguous() for a in (candidates.items, candidates.scores))
    # The bonus at which each tail item would take the place of a head item.
    needed = (scores[:, :1].flip(2) - scores[:, 1:]) / (
        candidates.tail[1:, None] - candidates.tail[0]
    )
    exchanges = needed[needed.isfinite() & (needed >= 0)]
    if not len(exchanges):
        return [0.0]
    scale = _scale(candidates, k)
    shares = torch.linspace(0, 1, PROBES, dtype=needed.dtype, device=needed.device)
    probes = (exchanges.quantile(shares) * 1.01).maximum(WEAKEST * scale)
    listed, _ = replace(candidates, items=items, scores=scores).lists(probes, k)
    exposure = candidates.membership[listed].sum((1, 2)).cpu().numpy()
    levels = 1 - (1 - (np.arange(1, count) - offset) / (count - 1)) ** 1.5
    targets = exposure[0] + levels * (exposure[-1] - exposure[0])
    chosen = np.interp(targets, exposure, (probes / scale).cpu().numpy())
    # Short enough to be typed back into `fit --strength`.
    return [0.0, *sorted({float(f"{strength:.3g}") for strength in chosen})]


def _scale(candidates: Candidates, k: int) -> Tensor:
    _, scores = candidates.lists(candidates.tail.new_zeros(1), k)
    listed = scores[..., :k].double()
    listed = listed.where(listed.isfinite(), torch.nan)
    deviation = (listed - listed.nanmean()).square().nanmean().sqrt()
    return deviation.where(deviation > 0, 1.0)
