"""What a search is after: objectives, and constraints on any metric."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

from tuner.errors import InputError
from tuner.results.point import Point
from tuner_metrics import parse_metric
from tuner_metrics.base import GROUP

if TYPE_CHECKING:
    import numpy as np

    from tuner.settings import SearchSettings

BEST = "best"  # as a reference: the most accurate point
EVERY_GROUP = "group_ndcg"  # as a constraint's metric
QUICK_FIT = 1 / 16  # seconds

Values = Mapping[str, float]
Directions = Sequence[Literal["minimize", "maximize"]]


@dataclass(frozen=True)
class Constraint:
    metric: str
    at_least: bool
    bound: float
    reference: str = ""  # the system whose value `bound` is a multiple of

    @classmethod
    def parse(cls, text: str) -> Constraint:
        number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
        system = r"[^\W\d][\w-]*"
        bound = rf"({number})|(?:({number})\s*\*\s*)?({system})"
        match = re.fullmatch(rf"\s*([^<>=\s]+)\s*([<>])=\s*(?:{bound})\s*", text)
        try:
            if not match or (match[5] or "").lower() in ("nan", "inf"):
                raise ValueError(
                    "write a metric, >= or <=, and a number or a multiple of a baseline, in "
                    "quotes: 'aplt>=0.3' or 'ndcg>=0.98*best'."
                )
            metric = EVERY_GROUP if match[1].lower() == EVERY_GROUP else str(parse_metric(match[1]))
            return cls(metric, match[2] == ">", float(match[3] or match[4] or 1), match[5] or "")
        except ValueError as error:
            raise InputError(f"--require {text}: {error}") from None

    @property
    def measured(self) -> str:
        """The metric that a trial must measure for it."""
        return "worst_ndcg" if self.metric == EVERY_GROUP else self.metric

    def keys(self, values: Values) -> list[str]:
        """Those of a point's values that it bounds."""
        groups = [key for key in values if key.startswith(GROUP) and self.metric == EVERY_GROUP]
        return groups or [self.metric]

    def limit(self, key: str, reference: Point | None) -> float:
        return self.bound * (reference.val.get(key, math.nan) if reference else 1)

    def shortfall(self, point: Point, reference: Point | None = None, errors: float = 0) -> float:
        """How far the bound is missed, as a share of it; zero or less when it is met.

        A value from held-out pairs must clear it by that many standard `errors`. A missing value
        meets no bound.
        """
        from tuner.results.uncertainty import deviations

        gaps = []
        for key in self.keys(point.val):
            limit = self.limit(key, reference)
            gap = (limit - point.val.get(key, math.nan)) * (1 if self.at_least else -1)
            if errors and key in point.draws:
                theirs = self.bound * deviations(reference, key) if reference else 0
                gap += errors * float((deviations(point, key) - theirs).std(ddof=1))
            gaps.append(gap / (abs(limit) or 1) if math.isfinite(gap) else math.inf)
        return max(gaps)

    def __str__(self) -> str:
        of = f"*{self.reference}" * bool(self.reference)
        return f"{self.metric}{'>=' if self.at_least else '<='}{self.bound:.6g}{of}"


@dataclass(frozen=True)
class Goal:
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...] = ()
    scales: tuple[float, ...] = ()  # for each objective, a poor value, known from the baseline
    confidence: float = 0.5  # with which a constraint on held-out data must hold
    discounts_chance: bool = False  # whether a difference within chance counts for nothing
    references: Mapping[str, Point] = field(default_factory=dict, repr=False)  # known so far

    @classmethod
    def parse(cls, objectives: Sequence[str], require: Sequence[str], k: int) -> Goal:
        specs = [parse_metric(name) for name in objectives]
        if len({(spec.name, spec.cutoff or k) for spec in specs}) < len(specs):
            raise InputError(f"--objectives {','.join(objectives)}: name each metric only once.")
        return cls(tuple(objectives), tuple(dict.fromkeys(map(Constraint.parse, require))))

    @classmethod
    def of(cls, settings: SearchSettings) -> Goal:
        goal = cls.parse(settings.objectives, settings.require, settings.k)
        return replace(goal, confidence=settings.confidence, discounts_chance=settings.rules > 1)

    @cached_property
    def maximise(self) -> list[bool]:
        return [parse_metric(name).maximise for name in self.objectives]

    @property
    def signs(self) -> list[int]:
        return [parse_metric(name).sign for name in self.objectives]

    @property
    def directions(self) -> Directions:
        return ["maximize" if up else "minimize" for up in self.maximise]

    @property
    def named(self) -> list[str]:
        return list(
            dict.fromkeys([*self.objectives, *(each.measured for each in self.constraints)])
        )

    @property
    def lacks_accuracy(self) -> bool:
        return not any(parse_metric(name).accuracy for name in self.named)

    @property
    def compares_groups(self) -> bool:
        return any(parse_metric(name).grouped for name in self.named)

    @property
    def metrics(self) -> list[str]:
        """Everything that a trial must measure for this goal."""
        return self.named + ["ndcg"] * self.lacks_accuracy

    @cached_property
    def accuracy(self) -> str:
        """The metric by which a point is the most accurate."""
        named = [*self.objectives, *(x.metric for x in self.constraints if x.metric != EVERY_GROUP)]
        return next((name for name in named if parse_metric(name).accuracy), "ndcg")

    @property
    def unsettled(self) -> bool:
        """Whether a constraint that is not known yet may still remove points."""
        if self.scales:  # the baselines are known
            return False
        return self.lacks_accuracy or any(x.reference not in ("", BEST) for x in self.constraints)

    def anchored(self, baselines: Mapping[str, Point]) -> Goal:
        """A model with no hits is perfectly fair, so the first's accuracy is always asked for."""
        name, first = next(iter(baselines.items()))
        scales = tuple(_scale(each, first.val) for each in self.objectives)
        goal = replace(self, scales=scales, references={**self.references, **baselines})
        if not self.lacks_accuracy:
            return goal
        floor = Constraint(
            "ndcg", True, *((1, name) if self.discounts_chance else (first.val["ndcg"], ""))
        )
        return replace(goal, constraints=(*self.constraints, floor))

    def seeing(self, points: Iterable[Point]) -> Goal:
        """The goal once these points are known: itself, unless a constraint's `best` changes."""
        if all(each.reference != BEST for each in self.constraints):
            return self
        known = [self.references[BEST]] if BEST in self.references else []
        best = max([*known, *points], key=self.accuracy_of, default=None)
        if best is None or (known and best is known[0]):
            return self
        return replace(self, references={**self.references, BEST: best})

    def accuracy_of(self, point: Point) -> float:
        return self._accuracy_sign * point.val[self.accuracy]

    @cached_property
    def _accuracy_sign(self) -> int:
        return parse_metric(self.accuracy).sign

    def shortfall(self, constraint: Constraint, point: Point) -> float:
        """See `Constraint.shortfall`. One whose reference is not known yet counts as met."""
        reference = self.references.get(constraint.reference)
        if constraint.reference and not reference:
            return 0.0
        return constraint.shortfall(point, reference, NormalDist().inv_cdf(self.confidence))

    def missed(self, point: Point) -> list[Constraint]:
        return [each for each in self.constraints if self.shortfall(each, point) > 0]

    def violation(self, point: Point) -> float:
        return sum(max(0.0, self.shortfall(each, point)) for each in self.constraints)

    def feasible(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in points if not self.violation(point)]

    def check_references(self, baselines: Iterable[str]) -> None:
        known = [BEST, *baselines]
        for each in self.constraints:
            if each.reference and each.reference not in known:
                raise InputError(
                    f"--require {each}: there is no baseline {each.reference}. Name one of "
                    f"{', '.join(known)}, or give a search its lists: --baseline "
                    f"{each.reference}=FILE."
                )

    def reference(self, values: np.ndarray) -> np.ndarray:
        """The point from which the hypervolume of these [points, objectives] is measured."""
        from tuner_metrics import pareto

        return pareto.reference(values, self.maximise, self.scales or None)


def _scale(name: str, baseline: Values) -> float:
    metric, twice = parse_metric(name).name, 2 * baseline.get(name, 0.0)
    if metric == "seconds":
        return QUICK_FIT
    # The baseline's own gap between groups is mostly chance, and its nDCG is in the same unit.
    return max(twice, baseline.get("ndcg", 0.0)) if metric == "umad" else twice
