"""One price for each item, or for each group of items, that spreads exposure over the catalogue.

Each user gets the k candidates with the highest value plus price. The prices are solved from all
users' scores, with no labels. `ops/pool.py` gives candidates and values, `ops/pricing.py` prices.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from tuner_models import ops
from tuner_models.rerank.base import RankedLists, RerankContext, Reranker, State, Sweep

if TYPE_CHECKING:
    from tuner_models.ops import Candidates
    from tuner_models.ops.pool import Pool
    from tuner_models.ops.pricing import Problem, Solution

WEAKEST, STRONGEST = 0.15, 30.0  # a strength is solved from half of it, down to the first
FARTHEST = 0.03  # the share of accuracy by which a fit may lag the front and still get prices
BONUSES = (0.0, 0.3, 0.6, 1.2)
# The targets that serve each metric.
TARGETS = {
    "gini": ("gini", "entropy"),
    "entropy": ("entropy",),
    "coverage": ("coverage", "entropy"),
}


class Prices(Reranker):
    depth = 0
    reads_all_scores = True
    serves = (*TARGETS, "provider_gini", "provider_coverage")

    strength: Annotated[float, Field(ge=0, le=1e6)] = 1.0
    target: Literal["gini", "entropy", "coverage"] = "gini"
    by_group: bool = False  # one price for each item group
    tail_bonus: Annotated[float, Field(ge=0)] = 0.0  # added to the value of a tail item

    def fit(self, candidates: Candidates, ctx: RerankContext) -> State:
        import torch

        if self.by_group and ctx.item_groups is None:
            raise ValueError("prices by group need groups of items: add --item-groups FILE")
        source = candidates.source
        thresholds, usual = _kept(source, "survey", lambda: source.survey(ctx.k))
        state = {"thresholds": thresholds, "usual": usual}
        bonuses = self.tail_bonus * ctx.tail.float()

        def posed() -> Problem:
            items, _, values = _pool(source, state, ctx)
            owners = (
                ctx.item_groups
                if self.by_group
                else torch.arange(len(thresholds), device=items.device)
            )
            values = values + bonuses[items] if self.tail_bonus else values
            return ops.Problem(items, values, ctx.k, self.target, owners)

        kind = self.target, self.by_group, self.tail_bonus
        problem = _kept(source, ("problem", kind), posed)

        def solved(strength: float) -> Solution:
            """Always by the same path, so that prices do not depend on which others were solved."""

            def solve() -> Solution:
                weaker = solved(strength / 2) if strength >= 2 * WEAKEST else problem.start
                return problem.solve(strength, weaker)

            return _kept(source, (kind, strength), solve)

        return state | {"prices": problem.by_item(solved(self.strength).prices) + bonuses}

    @classmethod
    def lists(
        cls, fitted: Sequence[tuple[Self, State]], candidates: Candidates, ctx: RerankContext
    ) -> RankedLists:
        import torch

        items, scores, values = _pool(candidates.source, fitted[0][1], ctx)
        orders = []
        for _, state in fitted:
            places = (values + state["prices"][items]).topk(ctx.length).indices
            # A price wins an item its place. Moving it above better items would only cost accuracy.
            places[:, : ctx.k] = places[:, : ctx.k].sort().values
            orders.append(places)
        rows, order = torch.arange(len(items), device=items.device)[:, None], torch.stack(orders)
        return items[rows, order], scores[rows, order]

    def stronger(self, added: float) -> Self:
        return self.model_copy(update={"strength": max(0.0, self.strength + added)})

    @classmethod
    def explore(cls, sweep: Sweep[Self]) -> list[Self]:
        """Doubling strengths from random starts, for as long as they keep up with the front."""
        if sweep.lag(None) > FARTHEST:
            return []
        if "strength" in sweep.base.model_fields_set:
            return sweep.sample()
        rng, found = random.Random(sweep.seed), list[Self]()
        kinds = cls._kinds(sweep)
        rng.shuffle(kinds)
        idle, phase = 0, rng.random()
        for kind in cycle(kinds):
            phase = (phase + 0.618) % 1  # the golden ratio spreads any number of starts evenly
            strength, lags = round(WEAKEST * 2**phase, 3), list[float]()
            while (
                strength < STRONGEST and len(found) < sweep.room and (lags or [0])[-1] <= FARTHEST
            ):
                found.append(sweep.base.model_copy(update=kind | {"strength": strength}))
                lags.append(sweep.lag(found[-1]))
                strength *= 2
            idle = 0 if min(lags, default=1) <= 0 else idle + 1
            if idle == min(len(kinds), 2):
                break
        return list(dict.fromkeys(found))

    @classmethod
    def _kinds(cls, sweep: Sweep[Self]) -> list[dict[str, Any]]:
        named = [name for name in cls.serves if name in sweep.metrics] or ["gini"]
        bonuses = BONUSES if {"aplt", "aclt"} & sweep.metrics else BONUSES[:1]
        kinds = {
            (target, name.startswith("provider_"), bonus): None
            for name, bonus in product(named, bonuses)
            for target in TARGETS[name.removeprefix("provider_")]
        }
        keys = "target", "by_group", "tail_bonus"
        fixed = sweep.base.model_dump(exclude_unset=True)
        return [dict(zip(keys, kind, strict=True)) | fixed for kind in kinds]


def _pool(source: ops.Source, state: State, ctx: RerankContext) -> Pool:
    return _kept(
        source, "pool", lambda: source.pool(state["thresholds"], state["usual"], ctx.k, ctx.length)
    )


def _kept[T](source: ops.Source, key: object, make: Callable[[], T]) -> T:
    if key not in source.kept:
        source.kept[key] = make()
    return source.kept[key]
