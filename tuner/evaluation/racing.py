"""Judging a fit on a sample of users first, since on large data ranking costs more than fitting."""

import numpy as np

from tuner.evaluation import weighting
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.task import SAMPLED_USERS, Task
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.uncertainty import deviations
from tuner_metrics import parse_metric

FEWEST_USERS = 5 * SAMPLED_USERS
BY_POPULARITY = ("efd", "epc")  # which a sample would count among its own users
ERRORS = 3  # standard errors of the sample's accuracy, by which a fit may be better than it looks


class Eliminated(Exception):
    """`estimates` are the objectives of the fit's points on the sample, the plain one first."""

    def __init__(self, estimates: list[dict[str, float]]) -> None:
        self.estimates = estimates


def applies(task: Task, goal: Goal, device: str) -> bool:
    """A sample estimates means over users, but not how exposure spreads. A GPU needs none."""
    specs = list(map(parse_metric, goal.metrics))
    return (
        device == "cpu"
        and task.split.train.shape[0] >= FEWEST_USERS
        and all(space.name == "bonus" for space in task.rerankers)
        and not (task.predicts_ratings or any(x.grouped or x.metric.source for x in specs))
        and all(x.accuracy or x.task == "fit" or x.name == "aplt" for x in specs)
        and not any(x.name in BY_POPULARITY for x in specs)
        and len(np.flatnonzero(np.diff(task.sample.split.val.indptr))) >= FEWEST_USERS // 10
    )


def race(
    fit: Evaluation, goal: Goal, known: np.ndarray, leader: weighting.Leader, most: int, seed: int
) -> Evaluation:
    """The fit under the weighting that the sample chooses and all users confirm.

    A closed form is `Eliminated` if it can neither be its model's best nor extend the front
    `known`. The best of each model is kept for reports and blends.
    """
    best, plain = weighting.search(fit.on_sample(), goal, leader, seed)
    if leader.own is not None and not (fit.epoch or goal.constraints):
        accuracy = goal.accuracy_of(best.plain)
        margin = ERRORS * deviations(best.plain, goal.accuracy).std(ddof=1)
        if accuracy > 0 and accuracy + margin < leader.own:
            points = best.explore(most, goal, known, seed)
            if not front.would_extend(goal, known, points, 1 + margin / accuracy):
                raise Eliminated([{x: each.val[x] for x in goal.metrics} for each in points])
    whole = fit.weighted(plain.weighting)
    return weighting.confirmed(
        goal, whole if best is plain else fit.weighted(best.weighting), whole
    )
