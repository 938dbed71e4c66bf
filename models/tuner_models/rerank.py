"""Re-ranking: a bonus for tail items, on one scale for all users.

An item's score gains strength × scale × its tail membership. The scale is the standard deviation
of all scores listed without a bonus, so a strength means much the same for every model.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops import Candidates

WEAKEST = 1e-6  # enough to win a tie
SAMPLED_USERS = 2048


def bonuses(candidates: Candidates, strengths: list[float], k: int) -> Tensor:
    """The strengths in units of score."""
    values = candidates.tail.new_tensor(strengths)
    return values * _scale(candidates, k) if any(strengths) else values


def sweep(candidates: Candidates, count: int, k: int) -> list[float]:
    """Up to `count` strengths, from none to lists full of tail items.

    Each exchange of a head item for a tail item happens at a known strength, so quantiles of those
    spread the points along APLT. They are closer together at the top, where accuracy falls fast.
    """
    if count < 2:
        return [0.0]
    scores = candidates.scores[:: -(-len(candidates.scores) // SAMPLED_USERS), :, :k].double()
    gaps = (candidates.tail[1:] - candidates.tail[0])[:, None]
    needed = (scores[:, :1].flip(2) - scores[:, 1:]) / gaps / _scale(candidates, k)
    exchanges = needed[needed.isfinite() & (needed >= 0)].cpu().numpy()
    if not len(exchanges):
        return [0.0]
    levels = 1 - np.linspace(1, 0, count)[1:] ** 1.5
    # Just past the exchange, and short enough to be typed back into `fit --strength`.
    rounded = {
        float(f"{max(value * 1.01, WEAKEST):.3g}") for value in np.quantile(exchanges, levels)
    }
    return [0.0, *sorted(rounded)]


def _scale(candidates: Candidates, k: int) -> Tensor:
    _, scores = candidates.lists(candidates.tail.new_zeros(1), k)
    listed = scores[..., :k].double()
    listed = listed.where(listed.isfinite(), torch.nan)
    deviation = (listed - listed.nanmean()).square().nanmean().sqrt()
    return deviation.where(deviation > 0, 1.0)
