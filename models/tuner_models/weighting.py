"""Time, counts and ratings for every model, applied to a fitted scorer with no further fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Configurable, Context

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.scorers import Scorer

# An item with few pairs has little evidence of a trend, so it starts from a low one.
PRIOR_RECENT, PRIOR_PAIRS = 0.1, 2.0
LEAST_RATING = 0.1  # of the mean, so that a rating of 0 still counts for something
HALF_LIVES = Choice(*(2.0**power for power in range(-8, 0)))

Power = Annotated[float, Field(ge=0, le=4)]
HalfLife = Annotated[float, Field(gt=0)]  # as a share of the time that train spans


class Scales(NamedTuple):
    """What a history's times and ratings are measured against: train's."""

    first: float  # a few wrong dates do not stretch the span from this to `last`
    last: float
    latest: float
    mean_rating: float

    @classmethod
    def of(cls, train: csr_array, times: np.ndarray | None) -> Scales:
        known = np.empty(0) if times is None else times[np.isfinite(times)]
        first, last, latest = np.quantile(known, [0.005, 0.999, 1]) if len(known) else (0, 0, 0)
        return cls(float(first), float(last), float(latest), float(train.data.mean()))

    def ages(self, times: np.ndarray) -> np.ndarray:
        """From 0 for train's latest pairs to 1 for its oldest, and below 0 for newer ones."""
        span = self.last - self.first or 1
        return ((self.last - times) / span).clip(0, 1) - (times - self.latest).clip(min=0) / span


class Weighting(Configurable):
    """At its defaults it changes nothing.

        trend_i = (Σ_u ½^(age_ui / trend_half_life) + 0.1) / (degree_i + 2)
        x_ui = (1 − d + d · ½^(gap_ui / history_half_life)) · weight_ui^w · rating_ui^r
        score_ui = f(x_u)_i · trend_i^trend_power

    d is `history_decay`, w `weight_power` and r `rating_power`. A gap is the time from a pair to
    its user's latest. x_u is scaled to a mean of 1, and f is the fitted filter of a history.
    """

    trend_power: Annotated[Power, Choice(0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)] = 0.0
    trend_half_life: Annotated[HalfLife, HALF_LIVES] = 2.0**-5
    history_decay: Annotated[float, Choice(0.0, 0.5, 0.8, 0.95, 0.99), Field(ge=0, lt=1)] = 0.0
    history_half_life: Annotated[HalfLife, Choice(*(8.0**power for power in range(-7, 1)))] = (
        8.0**-4
    )
    weight_power: Annotated[Power, Choice(0.0, 0.25, 0.5, 0.75, 1.0)] = 0.0
    rating_power: Annotated[Power, Choice(0.0, 0.5, 1.0, 2.0)] = 0.0

    # Each setting that is off at 0, with those that matter only while it is on.
    switches: ClassVar[dict[str, tuple[str, ...]]] = {
        "trend_power": ("trend_half_life",),
        "history_decay": ("history_half_life",),
        "weight_power": (),
        "rating_power": (),
    }

    @property
    def in_effect(self) -> dict[str, float]:
        on = ((key, *rest) for key, rest in self.switches.items() if getattr(self, key))
        return {key: getattr(self, key) for keys in on for key in keys}

    @property
    def weighs_history(self) -> bool:
        return bool(self.history_decay or self.weight_power or self.rating_power)

    def apply(self, scorer: Scorer, train: csr_array, ctx: Context) -> Scorer:
        """A scorer that is no filter of a history gets the trend alone."""
        if scorer.filters_history and self.weighs_history:
            scorer = scorer.of_histories(self.histories(train, ctx), ctx.device)
        if self.trend_power:
            scorer = scorer.rescaled(ops.dense(self.trend(train, ctx.times), ctx.device))
        return scorer

    def trend(self, train: csr_array, times: np.ndarray | None) -> np.ndarray:
        """Each item's factor."""
        recent = decayed_degrees(train, times, self.trend_half_life)
        degrees = np.bincount(train.indices, minlength=train.shape[1])
        return ((recent + PRIOR_RECENT) / (degrees + PRIOR_PAIRS)) ** self.trend_power

    def histories(self, train: csr_array, ctx: Context) -> csr_array:
        """Train's pattern, with x as its values."""
        scales = Scales.of(train, ctx.times)
        values = self.values(train.indptr, train.data, ctx.times, ctx.weights, scales)
        return type(train)((values, train.indices, train.indptr), shape=train.shape)

    def values(
        self,
        indptr: np.ndarray,
        ratings: np.ndarray,
        times: np.ndarray | None,
        weights: np.ndarray | None,
        scales: Scales,
    ) -> np.ndarray:
        """x, for the entries of any users' rows."""
        values, sizes = np.ones(len(ratings)), np.diff(indptr)
        starts, sizes = indptr[:-1][sizes > 0], sizes[sizes > 0]
        if self.history_decay and times is not None:
            age = scales.ages(times)
            gaps = age - np.minimum.reduceat(age, starts).repeat(sizes)
            values += self.history_decay * (np.exp2(-gaps / self.history_half_life) - 1)
        if self.weight_power and weights is not None:
            values *= weights.clip(min=1e-9) ** self.weight_power
        if self.rating_power and scales.mean_rating > 0:
            values *= (ratings / scales.mean_rating).clip(min=LEAST_RATING) ** self.rating_power
        return values / (np.add.reduceat(values, starts) / sizes).repeat(sizes)


def decayed_degrees(train: csr_array, times: np.ndarray | None, half_life: float) -> np.ndarray:
    """Each item's pairs, each counted as ½^(age / half_life). Without times, all count fully."""
    counted = None if times is None else np.exp2(-Scales.of(train, times).ages(times) / half_life)
    return np.bincount(train.indices, counted, train.shape[1])
