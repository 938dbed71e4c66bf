"""The same lists with users resampled or put in groups at random, to tell a result from chance.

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
# A group's mean over this many users is normal enough for a larger group's to be scaled from it.
MOST_DRAWN, DRAWN_IN_ALL = 256, 2048  # users for a group, and for all groups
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


class RandomGroups(Lists):
    """Groups keep their sizes, and get their users by chance."""

    @cached_property
    def group_ndcg(self) -> Tensor:
        members, weights = _random_members(self.part)
        values = self.user_ndcg[:, self.part.group < self.part.n_groups]
        means = values.mean(1)
        return torch.cat(
            [
                ((row - mean)[members] * weights).sum(2) + mean
                for row, mean in zip(values, means, strict=True)
            ]
        )


class PerUser(Lists):
    """A metric that is a mean over users gives their own values, [S, users]."""

    def mean(self, user_values: Tensor) -> Tensor:
        return user_values


@lru_cache(16)
def _random_members(part: Part) -> tuple[Tensor, Tensor]:
    """Users, [DRAWS, groups, n], and weights that give their sum a group mean's variance."""
    sizes = part.group_size[:, None]
    drawn = sizes.clamp(max=min(MOST_DRAWN, max(4, DRAWN_IN_ALL // len(sizes))))
    shape = DRAWS, len(sizes), int(drawn.max())
    members = np.random.default_rng(0).integers(int(sizes.sum()), size=shape)
    used = torch.arange(shape[2], device=sizes.device) < drawn
    return torch.tensor(members, device=sizes.device), used / (drawn * sizes).sqrt()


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
