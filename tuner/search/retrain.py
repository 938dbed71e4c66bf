"""Recorded points trained again on the workers: under other seeds, or with validation in train."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import mean, median, stdev
from typing import NamedTuple

from tuner import interrupts
from tuner.results.columns import as_csv, columns
from tuner.results.goal import Goal
from tuner.results.point import Point, Row, Trial
from tuner.results.result import Refits, Result
from tuner.results.space import Space
from tuner.search.job import Job, Outcome
from tuner.search.plan import Plan
from tuner.search.resources.retries import JobQueue
from tuner_models import MODELS

Say = Callable[[str], None]


class Request(NamedTuple):
    space: Space
    trial: Trial
    points: tuple[Point, ...]
    seed: int
    per_user: bool = False


class Retraining:
    """Hands out a fixed list of jobs, with the interface of a `Study`."""

    seconds_left = math.inf

    def __init__(self, plan: Plan, requests: Sequence[Request]) -> None:
        self.plan, self.requests = plan, requests
        self.outcomes: dict[int, Outcome] = {}
        self._queue, self._running = JobQueue(list(range(len(requests)))), set[int]()

    @property
    def most_jobs(self) -> float:
        return len(self.requests) - len(self.outcomes)

    @property
    def over(self) -> bool:
        return not self.most_jobs or self.interrupted

    @property
    def interrupted(self) -> bool:
        return interrupts.requested()

    def pause(self, seconds: float) -> None:
        """There is no deadline to move."""

    def reminder(self) -> str:
        return ""

    def ask(
        self, slots: int, holds: Callable[[list[int]], bool] = lambda needs: True
    ) -> Job | None:
        number = self._queue.take(self._running, lambda jobs: holds(list(map(self._need, jobs))))
        if number is None:
            return None
        self._running.add(number)
        space, trial, points, seed, per_user = self.requests[number]
        threads, leak = self.plan.settings.cpus_per_trial, self.plan.memory.leak(slots)
        return Job(
            number,
            space.source,
            trial.params,
            seed,
            threads,
            leak=leak,
            points=points,
            per_user=per_user,
        )

    def ask_for_cpu(self, slots: int, holds: Callable[[list[int]], bool]) -> None:
        """The list is handed out in its order, and has no further jobs."""

    def tell(self, number: int, outcome: Outcome) -> bool:
        if self.interrupted and outcome.error:
            return False  # the same signal may have ended the worker
        if not (outcome.out_of_gpu_memory and self._queue.isolate(number)):
            self._running.discard(number)
            self.outcomes[number] = outcome
        return False

    def lose(self, number: int, outcome: Outcome) -> None:
        if not self._queue.lose(number, self._running):
            self.tell(number, outcome)

    def succeeded(self, say: Say) -> list[tuple[Request, Outcome]]:
        """In the order of the requests. Each failure is named."""
        ended = [(self.requests[at], self.outcomes[at]) for at in sorted(self.outcomes)]
        for (_, trial, _, seed, _), outcome in ended:
            if outcome.error:
                cause = outcome.error.strip().splitlines()[-1]
                say(f"Trial {trial.number} ({trial.model}) failed under seed {seed}: {cause}")
        return [(request, outcome) for request, outcome in ended if not outcome.error]

    def _need(self, number: int) -> int:
        space, trial, *_ = self.requests[number]
        return self.plan.memory.trial(space.model(**trial.params))


def refitting(plan: Plan, result: Result) -> Retraining:
    """Of the front and tuner's own baselines, as far as that has not been done."""
    rows = [
        row
        for row in (*result.front, *(x for x in result.baselines if x.trial.model in MODELS))
        if not row.point.refit
    ]
    if not (plan.refit_task and result.front and rows):
        return Retraining(plan, [])
    requests = _requests(plan, rows, [plan.settings.seed])
    return Retraining(replace(plan, task=plan.refit_task()), requests)


def refits(done: Retraining, say: Say) -> Refits:
    found: Refits = defaultdict(dict)
    for (_, trial, points, *_), outcome in done.succeeded(say):
        for point, again in zip(points, outcome.points, strict=True):
            found[str(trial.number)][str(Row(trial, point).place)] = again.test
    return found


def reseeding(plan: Plan, result: Result) -> Retraining:
    """Of the front's trained models, to show how much of a point was luck."""
    trained, first = {each.name for each in plan.spaces if each.trained}, plan.settings.seed + 1
    rows = [row for row in result.front if row.trial.model in trained]
    return Retraining(plan, _requests(plan, rows, range(first, first + plan.settings.retrain)))


def reseeded(done: Retraining, goal: Goal, say: Say) -> str:
    """A CSV table of each point under each further seed."""
    rows, repeats = [], defaultdict(list)
    for (_, trial, points, seed, _), outcome in done.succeeded(say):
        for first, point in zip(points, outcome.points, strict=True):
            repeats[id(first)].append((first, point))
            facts = point.facts | {"seed": seed, "point": Row(trial, first).place or 0}
            rows.append(Row(trial, replace(point, facts=facts)))
    for name in goal.named if repeats else ():
        say(_summary(name, list(repeats.values())))
    return as_csv(columns(goal, rows), rows)


def _requests(plan: Plan, rows: Iterable[Row], seeds: Iterable[int]) -> list[Request]:
    by_trial = defaultdict(list)
    for trial, point in rows:
        by_trial[trial].append(point)
    return [
        Request(
            Space.named(trial.model, plan.spaces),
            trial,
            tuple(points),
            seed,
        )
        for trial, points in by_trial.items()
        for seed in seeds
    ]


def _summary(name: str, repeats: Sequence[Sequence[tuple[Point, Point]]]) -> str:
    part = "test" if name in repeats[0][0][0].test else "val"
    firsts = [getattr(pairs[0][0], part)[name] for pairs in repeats]
    others = [[getattr(point, part)[name] for _, point in pairs] for pairs in repeats]
    shift = median(mean(rest) - first for first, rest in zip(firsts, others, strict=True))
    spread = median(stdev([first, *rest]) for first, rest in zip(firsts, others, strict=True))
    return (
        f"{part} {name} over seeds: the median point has a standard deviation of {spread:.4f}, "
        f"and its mean is {shift:+.4f} from the search's value"
    )
