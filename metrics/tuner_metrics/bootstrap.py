"""The same lists with users resampled or groups shuffled, to tell a result from chance.

A metric's own formula, given one of these, returns DRAWS values for each set of lists.
"""

from functools import cache, cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from tuner_metrics.base import MetricSpec
from tuner_metrics.lists import Lists, sum_by
from tuner_metrics.part import Part

DRAWS = 200
UNITS = 4096  # more users than this are drawn in that many equal bundles, to bound the work
SHUFFLED_AT_ONCE = 1 << 22  # labels
LOW, HIGH, NOISE = 0.025, 0.975, 0.95


@cache
def draws(units: int, device: torch.device) -> Tensor:
    """[units, DRAWS]: how often each unit is drawn. Every point is judged on the same draws."""
    counts = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), DRAWS)
    return torch.tensor(counts.T, dtype=torch.float64, device=device)


class Resampled(Lists):
    """The bootstrap: users are drawn with replacement."""

    def mean(self, user_values: Tensor) -> Tensor:
        return self._means(user_values, torch.zeros_like(self.part.group), 1).flatten()

    @cached_property
    def group_ndcg(self) -> Tensor:
        means = self._means(self.user_ndcg, self.part.group, self.part.n_groups + 1)
        return means[:, :-1].mT.flatten(0, 1)

    def _means(self, values: Tensor, group: Tensor, groups: int) -> Tensor:
        """[S, groups, DRAWS]"""
        units = min(len(group), UNITS)
        cell = group * units + torch.arange(len(group), device=group.device) % units
        sums, counts = (
            sum_by(cell, each.double(), groups * units).view(-1, groups, units)
            @ draws(units, group.device)
            for each in (values.nan_to_num(), ~values.isnan())
        )
        return sums / counts


class Shuffled(Lists):
    """Groups keep their sizes, and get their users by chance."""

    @cached_property
    def group_ndcg(self) -> Tensor:
        part = self.part
        values = self.user_ndcg[:, part.group < part.n_groups]
        sums = []
        for labels in _shuffles(part).split(max(1, SHUFFLED_AT_ONCE // values.shape[1])):
            shape = (len(values), *labels.shape)
            totals = values.new_zeros(*shape[:2], part.n_groups)
            sums.append(
                totals.scatter_add_(2, labels.long().expand(shape), values[:, None].expand(shape))
            )
        return (torch.cat(sums, 1) / part.group_size).flatten(0, 1)


@lru_cache(16)
def _shuffles(part: Part) -> Tensor:
    """[DRAWS, users who have a group], a byte each."""
    labels = part.group[part.group < part.n_groups].cpu().numpy().astype(np.uint8)
    shuffled = np.random.default_rng(0).permuted(np.tile(labels, (DRAWS, 1)), axis=1)
    return torch.tensor(shuffled, device=part.group.device)


def resampled_errors(spec: MetricSpec, errors: Tensor, users: Tensor) -> Tensor:
    """[DRAWS]: a rating metric, with the users of the held-out pairs drawn with replacement."""
    distinct, numbers = users.unique(return_inverse=True)
    units, formula = min(len(distinct), UNITS), spec.formula("rating")
    unit, errors = numbers % units, errors.double()
    counts = draws(units, errors.device).T.long()
    return torch.stack([formula(errors.repeat_interleave(times[unit])) for times in counts])


def interval(drawn: Tensor) -> dict[str, Tensor]:
    """The ends of the 95% interval of each row of [S, DRAWS]."""
    return {"low": drawn.nanquantile(LOW, 1), "high": drawn.nanquantile(HIGH, 1)}
