"""When a search tries a blend, and of which fits."""

import math
from collections.abc import Iterable, Mapping

from tuner.results.point import Row
from tuner.search.plan import Plan
from tuner.search.strategy import cost
from tuner_models import MODELS, model_class
from tuner_models.blend import Blend, Member

MOST_MEMBERS, WEAKEST = 5, 0.8  # the latter as a share of the best accuracy
# Shares of the time budget: for all members, for one training, and until a worker is free.
MOST_TIME, MOST_TRAINING, MARGIN = 0.25, 0.12, 0.08
FIRST = 1 / 3  # of the time budget, as a blend often gains more than all later tuning
IMPROVED = 1.005  # times a member's accuracy at the last blend, which makes another worth trying


def is_wanted(plan: Plan) -> bool:
    """It is due at a time, so a budget in trials has no place for it."""
    return bool(
        plan.settings.blend
        and plan.budget.seconds
        and not (plan.budget.trials or plan.fair or plan.task.predicts_ratings)
        and plan.goal.accuracy in plan.goal.objectives
        and "sparsity" not in plan.goal.metrics
    )


class Schedule:
    """One blend early on, and another at the end if its members have improved since."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._wanted = plan, is_wanted(plan)
        self._last: dict[str, float] = {}  # each model's accuracy when the last one began
        self.running = False

    def due(self, best: Mapping[str, Row], ending: bool) -> Blend | None:
        plan = self._plan
        if self.running or not self._wanted:
            return None
        first = not self._last and plan.spent >= FIRST * (plan.budget.seconds or 0)
        blend, now = _affordable(plan, best.values(), first or ending), self._accuracies(best)
        members = blend.members if blend else []
        improved = any(now[x.name] > IMPROVED * self._last.get(x.name, 0) for x in members)
        return blend if improved else None

    def begin(self, best: Mapping[str, Row]) -> None:
        self._last, self.running = self._accuracies(best), True

    def _accuracies(self, best: Mapping[str, Row]) -> dict[str, float]:
        return {name: self._plan.goal.accuracy_of(row.point) for name, row in best.items()}


def _affordable(plan: Plan, best_of_each: Iterable[Row], now: bool) -> Blend | None:
    """The strongest models' best fits, `now` or once there is just time left to fit them again."""
    budget, shape, goal = plan.budget.seconds or math.inf, plan.memory.shape, plan.goal
    rows = sorted(best_of_each, key=lambda row: -goal.accuracy_of(row.point))
    left, members, seconds = budget - plan.spent, list[Member](), 0.0
    for trial, point in rows:
        # A plug-in's scorer, or that of a model of ratings, need not be a sum of products.
        if trial.model not in MODELS or "rating" in model_class(trial.model).tasks:
            continue
        more = trial.seconds
        if point.epoch:  # a long training gives way to an earlier epoch
            quick = (x for x in trial.points if x.val["seconds"] <= MOST_TRAINING * budget)
            point = max(quick, key=goal.accuracy_of, default=point)
            more = point.val["seconds"] + cost.of_evaluation(shape)
        member = Member(trial.model, trial.params, point.epoch)
        if (
            goal.accuracy_of(point) >= WEAKEST * goal.accuracy_of(rows[0].point)
            and len(members) < MOST_MEMBERS
            and seconds + more < min(left, MOST_TIME * budget)
            and plan.fits(Blend.of([*members, member]))
        ):
            members, seconds = [*members, member], seconds + more
    now = now or left < seconds + MARGIN * budget
    return Blend.of(members) if len(members) > 1 and now else None
