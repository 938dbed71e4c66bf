"""The front's trials trained again under other seeds, to show how much of a point was luck."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import mean, median, stdev

from tuner import machine
from tuner.evaluation.single import choose_device
from tuner.results.budget import count
from tuner.results.columns import as_csv, columns
from tuner.results.point import Point, Row, Trial
from tuner.results.result import Result
from tuner.search.plan import Plan
from tuner_models.base import Context


def retrain_front(plan: Plan, result: Result, say: Callable[[str], None]) -> str:
    """A CSV table of each trained point of the front under each further seed, on the same split."""
    trained = {space.name for space in plan.spaces if space.trained}
    by_trial: dict[Trial, list[Point]] = defaultdict(list)
    for trial, point in result.front:
        if trial.model in trained:
            by_trial[trial].append(point)
    seeds = range(plan.settings.seed + 1, plan.settings.seed + 1 + plan.settings.retrain)
    say(
        f"Retraining {count(len(by_trial), 'trial')} of the front under {count(len(seeds), 'seed')}"
    )
    rows, repeats, device = [], defaultdict(list), choose_device(plan.settings.device, say)
    for trial, points in by_trial.items():
        for seed in seeds:
            try:
                again = list(_again(plan, trial, points, seed, device))
            except ArithmeticError as error:
                say(f"Trial {trial.number} failed under seed {seed}, and has no rows: {error}")
                continue
            for first, point in again:
                repeats[id(first)].append((first, point))
                rows.append(Row(trial, replace(point, facts=point.facts | {"seed": seed})))
    for name in result.goal.named if repeats else ():
        say(_summary(name, list(repeats.values())))
    return as_csv(columns(result.goal, rows), rows)


def _again(
    plan: Plan, trial: Trial, points: Sequence[Point], seed: int, device: str
) -> Iterator[tuple[Point, Point]]:
    """Each point, and its like from one more training."""
    from tuner.evaluation.trial import retrain

    space = next(space for space in plan.spaces if space.name == trial.model)
    ctx = Context(device, seed, machine.cores(), cache=machine.shared_work())
    epochs = {point.epoch for point in points}
    for again in retrain(space.model(**trial.params), plan.task, ctx, epochs):
        due = [point for point in points if point.epoch == again.epoch]
        yield from zip(due, again.at(list(map(plan.task.reranker_of, due)), True), strict=True)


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
