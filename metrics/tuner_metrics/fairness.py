"""How evenly lists serve the user groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_metrics.base import metric

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_metrics.lists import Lists


@metric(maximise=False, grouped=True)
def umad(lists: Lists) -> Tensor:
    """Mean gap in nDCG between two user groups."""
    return mean_gap(lists.group_ndcg)


@metric(maximise=False, grouped=True)
def umad_rat(lists: Lists) -> Tensor:
    """Mean gap in listed score between two user groups."""
    user_means = lists.centred_scores.sum(2) / lists.length.clamp(min=1)
    gap = mean_gap(lists.per_group(user_means) / lists.per_group(lists.length.sign()))
    if lists.part.protocol == "audit":
        return gap
    deviation = lists.centred_scores.norm(dim=(1, 2)) / lists.slots.sqrt()
    return gap / deviation.where(deviation > 0, 1.0)


@metric(maximise=True, accuracy=True, grouped=True)
def worst_ndcg(lists: Lists) -> Tensor:
    """nDCG of the worst-served user group."""
    return lists.group_ndcg.amin(1)


def mean_gap(means: Tensor) -> Tensor:
    """Over all pairs of groups, leaving out groups whose mean is NaN because none has a list."""
    import torch

    groups, ascending = means.isfinite().sum(1), means.sort(1).values  # NaN comes last
    below = torch.arange(1, means.shape[1], device=means.device)
    # A step between neighbours is part of the gap of every pair that it separates.
    gaps = (ascending.diff(dim=1) * below * (groups[:, None] - below)).nansum(1)
    return 2 * gaps / (groups * (groups - 1))
