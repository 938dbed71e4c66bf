"""What a search is after: objectives, and constraints on any metric."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from tuner.errors import InputError
from tuner.results.point import Point
from tuner_metrics import parse_metric

if TYPE_CHECKING:
    import numpy as np

QUICK_FIT = 1 / 16  # seconds

Values = Mapping[str, float]
Directions = Sequence[Literal["minimize", "maximize"]]


@dataclass(frozen=True)
class Constraint:
    metric: str
    at_least: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> Constraint:
        number = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
        match = re.fullmatch(rf"\s*([^<>=\s]+)\s*([<>])=\s*({number})\s*", text)
        try:
            if not match:
                raise ValueError("write a metric, >= or <=, and a number, in quotes: 'aplt>=0.3'.")
            return cls(str(parse_metric(match[1])), match[2] == ">", float(match[3]))
        except ValueError as error:
            raise InputError(f"--require {text}: {error}") from None

    def shortfall(self, values: Values) -> float:
        """How far the bound is missed, as a share of it; zero or less when it is met."""
        gap = self.bound - values[self.metric]
        return (gap if self.at_least else -gap) / (abs(self.bound) or 1)

    def __str__(self) -> str:
        return f"{self.metric}{'>=' if self.at_least else '<='}{self.bound:.6g}"


@dataclass(frozen=True)
class Goal:
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...] = ()
    scales: tuple[float, ...] = ()  # for each objective, a poor value, known from the baseline

    @classmethod
    def parse(cls, objectives: Sequence[str], require: Sequence[str], k: int) -> Goal:
        specs = [parse_metric(name) for name in objectives]
        if len({(spec.name, spec.cutoff or k) for spec in specs}) < len(specs):
            raise InputError(f"--objectives {','.join(objectives)}: name each metric only once.")
        return cls(tuple(objectives), tuple(dict.fromkeys(map(Constraint.parse, require))))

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
        return list(dict.fromkeys([*self.objectives, *(each.metric for each in self.constraints)]))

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

    def anchored(self, baseline: Values) -> Goal:
        """A model with no hits is perfectly fair, so some accuracy is always asked for."""
        goal = replace(self, scales=tuple(_scale(name, baseline) for name in self.objectives))
        if not self.lacks_accuracy:
            return goal
        floor = Constraint("ndcg", True, baseline["ndcg"])
        return replace(goal, constraints=(*self.constraints, floor))

    def violation(self, values: Values) -> float:
        return sum(max(0.0, each.shortfall(values)) for each in self.constraints)

    def feasible(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in points if not self.violation(point.val)]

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
