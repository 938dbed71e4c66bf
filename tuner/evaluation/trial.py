"""One trial: step a model's fit, and turn some of its epochs into points. Needs no Ray."""

import math
import time
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import compress
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS can be limited only once it is loaded)
import torch
from threadpoolctl import threadpool_limits

from tuner import data
from tuner.evaluation import racing, weighting
from tuner.evaluation.blending import greedy_weights
from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.task import FIRST_EVALUATION, Recs, Task
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Params, Point
from tuner.results.space import Space
from tuner_metrics import parse_metric
from tuner_models import isolation, ops
from tuner_models.base import Context, Model, Shape
from tuner_models.blend import Blend
from tuner_models.rerank.base import Reranker
from tuner_models.scorers import Scorer
from tuner_models.weighting import HALF_LIVES, Weighting

LARGE = 200_000  # training pairs


def run_trial(
    model: Model,
    task: Task,
    ctx: Context,
    *,
    evaluations: int | Collection[int] = 6,
    strengths: int = 12,
    deadline: float | None = None,
    goal: Goal | None = None,
    current_front: np.ndarray | None = None,
    leader: weighting.Leader | None = None,
    races: bool = False,
) -> Generator[list[Point], None, None]:
    """The points of each evaluated epoch. `evaluations` is those epochs, or how many to choose.

    `deadline`, a `time.time()`, ends training early. With a `goal`, re-ranking fills the gaps in
    `current_front`, which is [points, objectives], and points that extend it get their bounds.
    If it `races`, it may raise `racing.Eliminated`.
    """
    known = (
        np.empty((0, len(goal.objectives) if goal else 0))
        if current_front is None
        else current_front
    )

    def points_of(evaluation: Evaluation, epoch: int) -> tuple[list[Point], Evaluation]:
        nonlocal known, goal, leader
        seed = zlib.crc32(f"{model!r} {epoch}".encode())
        if goal:
            leader = leader or weighting.Leader()
            if races and racing.applies(task, goal, ctx.device):
                evaluation = racing.race(evaluation, goal, known, leader, strengths, seed)
            else:
                evaluation = weighting.choose(evaluation, goal, leader, seed)
            if task.weighting.searched:
                accuracy = goal.accuracy_of(evaluation.plain)
                settings = evaluation.weighting or leader.weighting
                leader = weighting.Leader(max(leader.accuracy, accuracy), settings, accuracy)
        if goal is None:
            points = evaluation.explore(strengths, None, known, seed)
            return evaluation.with_bounds(points, [0]), evaluation
        points, goal, known = _explored(evaluation, strengths, goal, known, seed)
        return points, evaluation

    for points, _ in _evaluated(model, task, ctx, evaluations, points_of, deadline):
        yield points


def run_blend(
    offered: Blend,
    task: Task,
    ctx: Context,
    *,
    rival: Point,
    strengths: int,
    goal: Goal,
    current_front: np.ndarray,
) -> tuple[Blend, list[Point]]:
    """The best weights for the `offered` members, and its points if it surely beats `rival`."""
    now, train = ctx.cache.clock.now, task.split.train
    with _computing(task, ctx) as ctx:
        started = now()
        fits = [each.fit(train, ctx) for each in offered.members]
        seconds, weigh = now() - started, Weighting(**rival.weighting).apply
        weights = greedy_weights([weigh(fit, train, ctx) for fit in fits], task, ctx.device)
        members = (x._replace(weight=w) for x, w in zip(offered.members, weights, strict=True))
        blend = Blend.of(list(compress(members, weights)))
        if len(blend.members) == 1:
            return blend, []
        scorer = blend.combine(list(compress(fits, weights)), train, ctx.device)
        evaluation = Evaluation(scorer, task, ctx, 0, seconds).weighted(rival.weighting)
        if not weighting.surely_better(goal, evaluation.plain, rival):
            return blend, []
        return blend, _explored(evaluation, strengths, goal, current_front, 0)[0]


def _explored(
    evaluation: Evaluation, strengths: int, goal: Goal, known: np.ndarray, seed: int
) -> tuple[list[Point], Goal, np.ndarray]:
    """A fit's points, with bounds on those that extend the front; the goal and front after them."""
    points = evaluation.explore(strengths, goal, known, seed)
    goal = goal.seeing(points)
    known, hopeful = front.joined(goal, known, points)
    # A baseline's constraint, still to come, may remove whatever beats the others now.
    wanted = range(len(points)) if goal.unsettled else hopeful
    return evaluation.with_bounds(points, wanted), goal, known


def measure_baselines(
    space: Space, task: Task, ctx: Context
) -> tuple[Params, Point, dict[str, Point]]:
    """tuner's own baseline with its settings, and the others by name.

    `trending` takes its best half-life on validation, and has `popularity` beside it.
    """

    def measured(model: Model) -> Point:
        return next(run_trial(model, task, ctx, evaluations=1, strengths=1))[0]

    tried: list[Params] = [{}]
    others = {name: system_point(task, recs, ctx.device) for name, recs in task.baselines.items()}
    if space.model.needs_times:
        tried = [{"half_life": each} for each in HALF_LIVES]
        others["popularity"] = measured(Space.of("popularity").build({}))
    found = [(params, measured(space.build(params))) for params in tried]
    return *max(found, key=lambda each: _accuracy(each[1], task)[:1]), others


def fit_once(
    model: Model,
    task: Task,
    ctx: Context,
    *,
    pick_epoch: bool,
    reranker: Reranker | None = None,
    recs: Path | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> Point:
    """The last epoch, or the best on validation. `recs` receives its lists, masked as for test."""
    evaluations = 11 if pick_epoch and task.split.val.nnz else 1
    chosen = [reranker or task.rerankers[0].build({})]
    settings = task.weighting.build({}).in_effect

    def points_of(evaluation: Evaluation, _: int) -> tuple[list[Point], Evaluation]:
        weighted = evaluation.weighted(settings)
        return weighted.at(chosen), weighted

    evaluated = _evaluated(model, task, ctx, evaluations, points_of, None)
    (point,), evaluation = max(
        _until_diverged(evaluated, say), key=lambda each: _accuracy(each[0][0], task)[:1]
    )
    if recs is not None:
        lists = dict(evaluation.evaluator.lists(evaluation.candidates, chosen))["test"]
        data.write_recs(recs, task.split, *(array[0].cpu().numpy() for array in lists))
    return point


def _until_diverged[T](evaluated: Iterator[T], say: Callable[[str], None]) -> Iterator[T]:
    """Divergence does not undo the epochs that were evaluated before it."""
    any_good = False
    try:
        for each in evaluated:
            any_good = True
            yield each
    except FloatingPointError as error:
        if not any_good:
            raise
        say(f"Training ended early, so an epoch before that is chosen: {error}")


def retrain(
    model: Model, task: Task, ctx: Context, epochs: Collection[int]
) -> Iterator[Evaluation]:
    """Train again, stopping at the epochs of some points. A search keeps no fitted model."""
    with closing(training(model, task, ctx)) as steps:
        for epoch, scorer, seconds in steps:
            if epoch in epochs:
                yield Evaluation(scorer, task, ctx, epoch, seconds)
            if epoch == max(epochs):
                return
    raise RuntimeError(f"the model's fit ended before epoch {max(epochs)}")


def points_again(
    model: Model, task: Task, ctx: Context, points: Sequence[Point], per_user: bool = False
) -> tuple[list[Point], list[dict[str, np.ndarray]]]:
    """What one more training gives at each point's epoch and re-ranking, and each user's values."""
    found, users = dict[int, Point](), dict[int, dict[str, np.ndarray]]()
    for fit in retrain(model, task, ctx, {point.epoch for point in points}):
        due = {at: point for at, point in enumerate(points) if point.epoch == fit.epoch}
        again = fit.weighted(points[min(due)].weighting)  # an epoch's points share it
        rerankers = list(map(task.reranker_of, due.values()))
        found.update(zip(due, again.at(rerankers, details=True), strict=True))
        users |= {at: again.per_user(point) if per_user else {} for at, point in due.items()}
    return [found[at] for at in sorted(found)], [users[at] for at in sorted(users)]


def system_point(task: Task, recs: Mapping[str, Recs], device: str = "cpu") -> Point:
    """The values and intervals of any system's lists, on the parts that it has lists for."""
    evaluator = Evaluator.of(task, device)
    (point,), ((bounds, exposure),) = (
        evaluator.rank(evaluator.given(recs), True),
        evaluator.rank_bounds(evaluator.given(recs)),
    )
    for part, (_, scores) in recs.items():
        if scores is None:
            getattr(point, part).pop("umad_rat", None)
    return replace(point, bounds=bounds | point.bounds, exposure=exposure)


def evaluate_lists(
    task: Task, items: np.ndarray, scores: np.ndarray, part: str
) -> dict[str, float]:
    """The ranking metrics of [users, length] lists from any system, on "val" or "test"."""
    evaluator = Evaluator.of(task, "cpu")
    return getattr(evaluator.rank(evaluator.given({part: (items, scores)}))[0], part)


def training(
    model: Model, task: Task, ctx: Context
) -> Generator[tuple[int, Scorer, float], None, None]:
    """Each epoch's number (0 for a closed form), its scorer, and the seconds of training so far."""
    corrected = task.rules > 1
    now, seconds = ctx.cache.clock.now if corrected else time.perf_counter, 0.0
    with (
        _computing(task, ctx) as ctx,
        closing(isolation.fit(model, task.split.train, ctx, modes=corrected)) as fit,
    ):
        started = now()
        for epoch, scorer in enumerate(fit, start=min(model.last_epoch, 1)):
            ops.wait(ctx.device)
            seconds += now() - started
            yield epoch, scorer, seconds
            started = now()


@contextmanager
def _computing(task: Task, ctx: Context) -> Iterator[Context]:
    """Sets up threads, the device and the clock, and gives the context for a fit."""
    torch.set_num_threads(ctx.threads)
    threadpool_limits(ctx.threads, "blas")
    import_module("tuner_models.ops.cpu")  # now, or a process's first fit would be charged for it
    large = ctx.device == "cpu" and task.split.train.nnz > LARGE
    with ops.selected(ctx.device), ops.reusing_memory(large), ctx.cache.clock.without_compiling():
        yield task.context(ctx)


def _evaluated(
    model: Model,
    task: Task,
    ctx: Context,
    evaluations: int | Collection[int],
    points_of: Callable[[Evaluation, int], tuple[list[Point], Evaluation]],
    deadline: float | None,
) -> Iterator[tuple[list[Point], Evaluation]]:
    epochs = model.last_epoch
    due = _spaced(epochs, evaluations) if isinstance(evaluations, int) else evaluations
    plateau = _Plateau(model.earliest_stop(Shape.of(task.split.train)))
    before = evaluating = 0.0
    with closing(training(model, task, ctx)) as steps:
        for epoch, scorer, seconds in steps:
            now = time.time()
            # The first epoch includes set-up, so it overstates the next.
            ahead, before = evaluating + (seconds - before) / (1 if epoch > 1 else 2), seconds
            out_of_time = deadline is not None and now + ahead > deadline
            if epoch in due or out_of_time:
                evaluation = Evaluation(scorer, task, ctx, epoch, seconds)
                points, evaluation = points_of(evaluation, epoch)
                evaluating = time.time() - now
                yield points, evaluation
                if out_of_time or (epoch < epochs and plateau.reached(points[0], task)):
                    return


def _spaced(epochs: int, count: int) -> set[int]:
    shares = (FIRST_EVALUATION ** (step / max(count - 1, 1)) for step in range(count))
    return {math.ceil(epochs * share - 1e-9) for share in shares}


def _accuracy(point: Point, task: Task) -> list[float]:
    """The validation accuracy that was asked for, else nDCG, signed so that more is better."""
    names = [name for name in task.metrics if parse_metric(name).accuracy] or ["ndcg"]
    return [point.val[name] * parse_metric(name).sign for name in names if task.split.val.nnz]


class _Plateau:
    """Reached once doubling the epochs has improved no accuracy on validation."""

    def __init__(self, earliest: int) -> None:
        self._earliest = earliest
        self._best: dict[int, float] = {}
        self._epoch = 0

    def reached(self, point: Point, task: Task) -> bool:
        for index, value in enumerate(_accuracy(point, task)):
            if value > self._best.get(index, -math.inf):
                self._best[index], self._epoch = value, point.epoch
        return bool(self._best) and point.epoch >= max(self._earliest, 2 * self._epoch - 1)
