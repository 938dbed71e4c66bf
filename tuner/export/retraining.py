"""Train a point again, and gather what serving it needs. A search keeps no fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tuner import machine
from tuner.data import Loaded, read_groups, read_tail
from tuner.export import exposure, shortlist
from tuner.export.saved import Contents
from tuner.search.goal import Constraint
from tuner.search.point import Point, Reranking
from tuner.search.task import Task
from tuner.search.trial import scorer_at
from tuner.settings import SearchSettings
from tuner_metrics.base import MAX_CUTOFF
from tuner_models import ops
from tuner_models.base import Context, Model
from tuner_models.scorers import Deferred


def retrain(
    model: Model,
    task: Task,
    ctx: Context,
    point: Point,
    conditions: Sequence[Constraint],
    about: dict[str, Any],
) -> Contents:
    split, longest = task.split, MAX_CUTOFF
    ratings = [float(split.train.data.min()), float(split.train.data.max())] if task.rates else None
    with ops.selected(ctx.device):
        scorer = scorer_at(model, task, ctx, point.epoch)
        if scorer.factors:  # their ranking is the same on any number of threads
            torch.set_num_threads(machine.cores())
        evaluator = task.evaluator(ctx.device)
        candidates = evaluator.candidates(scorer)["val"]  # which also refuses a diverged fit
        own, unit = (evaluator.bonuses(candidates, [r]) for r in (point.reranking, Reranking(1.0)))

        def lists_with(added: float) -> np.ndarray:
            return candidates.lists(own + added * unit, task.k, point.flat)[0][0].numpy(force=True)

        # A refit moves the scores and the tail, so the same strength may fall short of its target.
        targets = conditions if about["refit"] else ()
        added = exposure.strength_to_add(lists_with, task.tail, task.k, targets)
        bonuses = (own + added * unit)[0].numpy(force=True)
        while type(scorer) is Deferred:
            scorer = scorer.built
        if type(scorer) not in shortlist.BUILT_IN:
            longest, ratings = max(shortlist.LONGEST, task.length), None
            length = min(longest, len(task.tail))
            scorer = shortlist.Shortlist.of(scorer, split, task.tail, length, ctx.device)
    serving = {
        "k": task.k,
        "length": task.length,
        "longest": longest,
        "protocol": task.protocol,
        "added_strength": added,
        "ratings": ratings,
        "device": ctx.device,
    }
    return Contents(about | serving, scorer, split, task.tail, bonuses)


def on_all_data(loaded: Loaded, task: Task, settings: SearchSettings) -> Task:
    """Every pair in train. Users keep their groups, and new ones have one if --groups names it."""
    whole = loaded.whole(settings.seed)
    groups = np.full(len(whole.users), -1)
    if settings.groups and loaded.late:
        names: list[str] = []
        given = read_groups(settings.groups, whole, names=names)
        numbers = {name.casefold(): at for at, name in enumerate(task.group_names)}
        groups = np.array([*(numbers.get(name.casefold(), -1) for name in names), -1])[given]
    groups[: len(task.groups)] = task.groups
    tail = read_tail(settings.tail, whole, rules=task.rules) if settings.tail else None
    metrics = ("rmse",) * task.rates + (f"ndcg@{task.length}",)
    return Task(whole, metrics, task.k, task.protocol, tail, groups, rules=task.rules)
