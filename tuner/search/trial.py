"""One trial: step a model's fit, and turn some of its epochs into points. Needs no Ray."""

from __future__ import annotations

import math
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tuner.search.point import Point
from tuner.search.task import Task
from tuner_metrics import parse_metric
from tuner_models import ops
from tuner_models.base import Shape

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np

    from tuner_models.base import Context, Model
    from tuner_models.scorers import Scorer

__all__ = ["Task", "evaluate_lists", "fit_once", "run_trial"]

FIRST_EVALUATION = 1 / 32  # of the epochs


def run_trial(
    model: Model,
    task: Task,
    ctx: Context,
    *,
    evaluations: int = 6,
    strengths: int = 12,
    deadline: float | None = None,
) -> Iterator[list[Point]]:
    """The points of each evaluated epoch. `deadline`, a `time.time()`, ends training early."""
    if all(spec.accuracy or spec.task != "ranking" for spec in map(parse_metric, task.metrics)):
        strengths = 1  # nothing that was asked for would gain from a bonus
    for points, _ in _evaluated(model, task, ctx, evaluations, strengths, deadline):
        yield points


def fit_once(
    model: Model,
    task: Task,
    ctx: Context,
    *,
    pick_epoch: bool,
    strength: float = 0.0,
    recs: Path | None = None,
) -> Point:
    """The last epoch, or the best on validation. `recs` receives its lists, masked as for test."""
    evaluations = 11 if pick_epoch and task.split.val.nnz else 1
    best = None
    for (point,), candidates in _evaluated(model, task, ctx, evaluations, [strength], None):
        if best is None or _accuracy(point, task)[0] > _accuracy(best[0], task)[0]:
            best = point, candidates
    assert best is not None
    point, candidates = best
    if recs is not None:
        from tuner.data import write_recs
        from tuner_models import rerank

        bonus = rerank.bonuses(candidates["val"], [strength], task.k)
        items, scores = (
            array[0].cpu().numpy() for array in candidates["test"].lists(bonus, task.k)
        )
        write_recs(recs, task.split, items, scores)
    return point


def evaluate_lists(
    task: Task, items: np.ndarray, scores: np.ndarray, part: str
) -> dict[str, float]:
    """The ranking metrics of [users, length] lists from any system, on "val" or "test"."""
    import torch

    return task.evaluator("cpu").measure(
        torch.tensor(items)[None], torch.tensor(scores)[None], part
    )[0]


def _evaluated(
    model: Model,
    task: Task,
    ctx: Context,
    evaluations: int,
    strengths: int | list[float],
    deadline: float | None,
) -> Iterator[tuple[list[Point], dict[str, ops.Candidates]]]:
    _limit_threads(ctx.threads)
    ctx = replace(ctx, task="rating" if task.rates else "ranking")
    epochs = getattr(model, "epochs", 0)
    shares = (FIRST_EVALUATION ** (i / max(evaluations - 1, 1)) for i in range(evaluations))
    due = {math.ceil(epochs * share - 1e-9) for share in shares}
    plateau = _Plateau(model.earliest_stop(Shape.of(task.split.train)))
    seconds = evaluating = 0.0
    fit: Any = model.fit(task.split.train, ctx)
    with ops.selected(ctx.device), closing(fit):
        started = time.time()
        for epoch, scorer in enumerate(fit, start=min(epochs, 1)):
            ops.wait(ctx.device)
            now = time.time()
            seconds += now - started
            # The first epoch includes set-up, so it overstates the next.
            ahead = evaluating + (now - started) * (epoch > 1)
            out_of_time = deadline is not None and now + ahead > deadline
            if epoch in due or out_of_time:
                points, candidates = _points(
                    model, scorer, task, ctx.device, strengths, epoch, seconds
                )
                evaluating = time.time() - now
                yield points, candidates
                if out_of_time or (epoch < epochs and plateau.reached(points[0], task)):
                    return
            started = time.time()


def _points(
    model: Model,
    scorer: Scorer,
    task: Task,
    device: str,
    strengths: int | list[float],
    epoch: int,
    seconds: float,
) -> tuple[list[Point], dict[str, ops.Candidates]]:
    """`strengths` is a list of them, or how many to choose."""
    from tuner_models import rerank

    evaluator = task.evaluator(device)
    rated = evaluator.rate(scorer) if task.rates else {"val": {}, "test": {}}
    chosen, candidates = [0.0], {}
    ranked: dict[str, list[dict[str, float]]] = {"val": [{}], "test": [{}]}
    if task.ranks:
        candidates = evaluator.candidates(scorer)
        offset = zlib.crc32(f"{model!r} {epoch}".encode()) / 2**32
        chosen = (
            rerank.sweep(candidates["val"], strengths, task.k, offset)
            if isinstance(strengths, int)
            else strengths
        )
        ranked = evaluator.rank(candidates, chosen)
    of_fit = {"seconds": seconds} | (
        {} if scorer.sparsity is None else {"sparsity": scorer.sparsity}
    )
    facts = dict(scorer.facts)
    points = [
        Point(epoch, strength, val | rated["val"] | of_fit, test | rated["test"] | of_fit, facts)
        for strength, val, test in zip(chosen, ranked["val"], ranked["test"], strict=True)
    ]
    for name in task.metrics if task.split.val.nnz else ():
        if not all(math.isfinite(point.val.get(name, math.nan)) for point in points):
            raise FloatingPointError(f"{name} has no finite value on validation at epoch {epoch}")
    return points, candidates


def _accuracy(point: Point, task: Task) -> list[float]:
    """The validation accuracy that was asked for, else nDCG, signed so that more is better."""
    names = [name for name in task.metrics if parse_metric(name).accuracy] or ["ndcg"]
    return [point.val[name] * (1 if parse_metric(name).maximise else -1) for name in names]


class _Plateau:
    """Reached once doubling the epochs has improved no accuracy on validation."""

    def __init__(self, earliest: int) -> None:
        self._earliest = earliest
        self._best: dict[int, float] = {}
        self._epoch = 0

    def reached(self, point: Point, task: Task) -> bool:
        for index, value in enumerate(_accuracy(point, task) if task.split.val.nnz else ()):
            if value > self._best.get(index, -math.inf):
                self._best[index], self._epoch = value, point.epoch
        return bool(self._best) and point.epoch >= max(self._earliest, 2 * self._epoch - 1)


def _limit_threads(threads: int) -> None:
    import scipy.linalg  # noqa: F401 (its BLAS can be limited only once it is loaded)
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    threadpool_limits(threads, "blas")
