"""A bonus for tail items, on one scale for all users.

An item's score gains strength × scale × its tail membership, and more at lower places. The scale
is the standard deviation of all scores listed without a bonus, so a strength means much the same
for every model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from tuner_models.rerank.base import RankedLists, RerankContext, Reranker, State, Sweep

if TYPE_CHECKING:
    from tuner_models.ops import Candidates

WEAKEST = 1e-6  # enough to win a tie
SAMPLED_USERS, PROBES = 512, 48  # for estimating APLT against strength
COARSE = 9  # strengths that every evaluation measures, before any gap is filled
ROUND = 5  # gaps that are split at once
# Steps that spread pairs of numbers evenly over the unit square: powers of the plastic number.
EVEN_STEPS = np.array([0.7548776662, 0.5698402910])


class Bonus(Reranker):
    """At its defaults it changes nothing, and so stands for no re-ranking."""

    depth = 0  # the best of each tier that a list has room for are enough

    strength: float = 0.0
    strength_group: tuple[float, ...] = ()  # in place of `strength`, for each user group
    flat: bool = False  # the same bonus at every place of a list

    def fit(self, candidates: Candidates, ctx: RerankContext) -> State:
        # Users in no group, whose number is -1, read the last.
        strengths = candidates.tail.new_tensor([*self.strength_group, self.strength])
        if self.strength or self.strength_group:
            strengths *= candidates.deviation(ctx.k)
        return {"bonuses": strengths[ctx.groups.clamp(max=len(self.strength_group))]}

    @classmethod
    def lists(
        cls, fitted: Sequence[tuple[Self, State]], candidates: Candidates, ctx: RerankContext
    ) -> RankedLists:
        import torch

        bonuses = torch.stack([state["bonuses"][ctx.users] for _, state in fitted])
        return candidates.best(ctx.length).lists(bonuses, ctx.k, fitted[0][0].flat)

    def stronger(self, added: float) -> Self:
        first, *rest = (max(0.0, each + added) for each in (self.strength, *self.strength_group))
        return self._at(first, rest)

    @classmethod
    def explore(cls, sweep: Sweep[Self]) -> list[Self]:
        """Strengths spread along APLT, then those that fill the front's gaps or level groups."""
        if not sweep.aims & {"exposure", "groups"}:
            return []
        base, most, guided = sweep.base, sweep.room + 1, "front" in sweep.aims
        count = min(most, COARSE) if guided else most
        common = list(map(base._at, _spread(sweep.candidates, count, sweep.ctx.k, base.flat)))
        levelled = []
        if guided and "levelling" in sweep.aims:
            levelled = _level_groups(sweep, common, min(most // 2, most - len(common)))
        while guided and (room := most - len(common) - len(levelled)) > 0:
            gaps = {
                base._at(middle): (weak, strong)
                for weak, strong in pairwise(common)
                if weak.strength
                < (middle := _typable((weak.strength + strong.strength) / 2))
                < strong.strength
            }
            gains, middles = sweep.gains(list(gaps.values())), list(gaps)
            widest = np.argsort(-gains, kind="stable")[: min(room, ROUND)]
            if not (between := [middles[gap] for gap in widest if gains[gap] > 0]):
                break
            common = sorted(common + between, key=lambda each: each.strength)
        return common[1:] + levelled

    def _at(self, strength: float, by_group: Sequence[float] = ()) -> Self:
        return self.model_copy(update={"strength": strength, "strength_group": tuple(by_group)})


def _typable(strength: float) -> float:
    """Short enough to be typed back into `fit --strength`."""
    return float(f"{strength:.4g}")


def _spread(candidates: Candidates, count: int, k: int, flat: bool) -> list[float]:
    """Up to `count` strengths, from none to lists full of tail items, spread along APLT.

    They are closer together at the top, where accuracy falls fast.
    """
    import torch

    some = slice(None, None, -(-len(candidates.items) // SAMPLED_USERS))
    sample = replace(candidates, items=candidates.items[some], scores=candidates.scores[some]).best(
        k
    )
    scores = sample.scores
    # Roughly the bonus at which each tail item would take the place of a head item.
    needed = (scores[:, :1].flip(2) - scores[:, 1:]) / (
        candidates.tail[1:, None] - candidates.tail[0]
    )
    needed = needed if flat else needed / sample.growth().flip(0)
    exchanges = needed[needed.isfinite() & (needed >= 0)]
    if not len(exchanges):
        return [0.0]
    scale = candidates.deviation(k)
    shares = torch.linspace(0, 1, PROBES, dtype=needed.dtype, device=needed.device)
    probes = (exchanges.quantile(shares) * 1.01).maximum(WEAKEST * scale)
    listed, _ = sample.lists(probes[:, None], k, flat)
    reached = candidates.membership[listed].sum((1, 2)).cpu().numpy()
    exposure, weakest = np.unique(reached.round(6), return_index=True)
    levels = 1 - (1 - np.arange(1, count) / (count - 1)) ** 1.5
    targets = exposure[0] + levels * (exposure[-1] - exposure[0])
    chosen = np.interp(targets, exposure, (probes / scale).cpu().numpy()[weakest])
    return [0.0, *sorted(set(map(_typable, chosen)))]


def _level_groups[R: Bonus](sweep: Sweep[R], rising: Sequence[R], count: int) -> list[R]:
    """Strengths by group that bring the best-served groups' nDCG down to a common ceiling.

    A group's nDCG depends on its own strength alone, so `rising` common strengths give every
    group's curve. The ceiling varies, and if exposure is an aim so does the strength that all get.
    No group is lowered for a gap within chance, nor to within a noise floor of the worst.
    """
    curves = {g: np.minimum.accumulate(ndcg) for g, ndcg in sweep.group_ndcg(rising).items()}
    if not curves or len(rising) < 2:
        return []
    # Accuracy falls with the logarithm of the strength, so the curves are interpolated in that.
    offset = rising[1].strength / 2
    strengths = np.log([each.strength + offset for each in rising])
    gaps, floors = sweep.group_gaps(rising)
    found, start = [], np.random.default_rng(sweep.seed).random(2)
    for across, down in (start + EVEN_STEPS * np.arange(count)[:, None]) % 1:
        # A share of the draws lands on each edge: no common bonus, and a full levelling.
        place = max(0, 1.1 * across - 0.1) * (len(rising) - 2) * ("exposure" in sweep.aims)
        common = float(np.interp(place, range(len(rising)), strengths))
        served = {group: np.interp(common, strengths, curve) for group, curve in curves.items()}
        if not np.interp(common, strengths, gaps):
            continue
        room = np.ptp(list(served.values())) - np.interp(common, strengths, floors)
        ceiling = max(served.values()) - min(1, 1.3 * down) * room
        own = [
            max(common, np.interp(-ceiling, -curves[group], strengths))
            if served.get(group, ceiling) > ceiling
            else common
            for group in range(int(sweep.ctx.groups.max()) + 1)
        ]
        if max(own) > common:
            first, *rest = (_typable(round(np.exp(x) - offset, 9) + 0.0) for x in (common, *own))
            found.append(sweep.base._at(first, rest))
    return list(dict.fromkeys(found))
