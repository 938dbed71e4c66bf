"""A run's constraints in words, and the values at which they lie on each part."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tuner.report import labels
from tuner.report.values import values
from tuner.results.goal import BEST, EVERY_GROUP, Constraint, Goal
from tuner.results.point import Row
from tuner_metrics import parse_metric


class Limit(NamedTuple):
    constraint: Constraint
    key: str  # of a point's values: a metric, or one group's nDCG
    value: float

    def allows(self, value: float) -> bool:
        return value >= self.value if self.constraint.at_least else value <= self.value


def limits(goal: Goal, references: Mapping[str, Row], part: str) -> Iterator[Limit]:
    """A relative limit follows its reference's value on that part, and is absent without one."""
    measured = {key: 0.0 for row in references.values() for key in row.point.val}
    for each in goal.constraints:
        other = references.get(each.reference)
        for key in each.keys(measured):
            if not each.reference:
                yield Limit(each, key, each.bound)
            elif other and key in (theirs := values(other, part)):
                yield Limit(each, key, each.bound * theirs[key])


def spelt(constraint: Constraint, k: int) -> str:
    """Such as `nDCG@20 ≥ 0.98 × today`."""
    every = constraint.metric == EVERY_GROUP
    subject = "each group's " * every + labels.title("ndcg" if every else constraint.metric, k)
    bound = f"{constraint.bound:.6g}"
    if name := constraint.reference:
        other = "the most accurate point" if name == BEST else name
        bound = other if constraint.bound == 1 else f"{bound} × {other}"
    return f"{subject} {'≥' if constraint.at_least else '≤'} {bound}"


def all_spelt(goal: Goal, k: int) -> str:
    return labels.listing([spelt(each, k) for each in goal.constraints]) + confidence(goal)


def confidence(goal: Goal) -> str:
    """Words to follow the constraints. Only those on held-out data have a margin."""
    held_out = any(parse_metric(each.measured).held_out for each in goal.constraints)
    return f", with {100 * goal.confidence:g}% confidence" * (held_out and goal.confidence != 0.5)
