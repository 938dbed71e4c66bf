"""The baseline of a split by time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from tuner_models.base import Context, Model
from tuner_models.classic.popularity import same_for_all
from tuner_models.scorers import Scorer
from tuner_models.weighting import HALF_LIVES, HalfLife, decayed_degrees

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Trending(Model):
    """The same list for everyone: items by their recent users.

    A pair counts ½^(age / half_life), where both are shares of the time that train spans.
    """

    needs_times = True

    half_life: Annotated[HalfLife, HALF_LIVES] = 2.0**-5

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        yield same_for_all(decayed_degrees(train, ctx.times, self.half_life), train, ctx)
