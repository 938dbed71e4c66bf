"""Train a point again, and gather what serving it needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tuner import machine
from tuner.data import Loaded, read_groups, read_tail
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.task import Task
from tuner.evaluation.trial import retrain
from tuner.export import shortlist
from tuner.export.choice import is_exposure, missed
from tuner.export.format import Contents
from tuner.results.goal import Constraint
from tuner.results.point import Point
from tuner.settings import SearchSettings
from tuner_metrics.base import MAX_CUTOFF
from tuner_models.base import Context, Model
from tuner_models.rerank.base import Reranker
from tuner_models.scorers import Deferred

WEAKEST, STRONGEST, HALVINGS = 1e-6, 1e6, 16  # of the strength that a refit may add


def gather(
    model: Model,
    task: Task,
    ctx: Context,
    point: Point,
    conditions: Sequence[Constraint],
    about: dict[str, Any],
) -> Contents:
    split, longest, reranker = task.split, MAX_CUTOFF, task.reranker_of(point)
    ratings = (
        [float(split.train.data.min()), float(split.train.data.max())]
        if task.predicts_ratings
        else None
    )
    for fit in retrain(model, task, ctx, [point.epoch]):
        scorer, evaluator = fit.scorer, fit.evaluator
        if scorer.factors:  # their ranking is the same on any number of threads
            torch.set_num_threads(machine.cores())
        # A refit moves the scores and the tail, so the same strength may fall short of its target.
        added = _strength_to_add(fit, reranker, conditions) if about["refit"] else 0.0
        state = reranker.stronger(added).fit(fit.candidates["val"], evaluator.context)
        while type(scorer) is Deferred:
            scorer = scorer.built
        if type(scorer) not in shortlist.BUILT_IN:
            longest, ratings = max(shortlist.LONGEST, task.length), None
            length = min(longest, len(task.tail))
            scorer = shortlist.Shortlist.of(scorer, split, task.tail, length, ctx.device)
        if not reranker.is_built_in():  # an export holds no code, so it holds the finished lists
            candidates, longest = (
                evaluator.candidates(fit.scorer, ("val", "test", "served")),
                task.length,
            )
            state = {
                f"{part}.{name}": array[0]
                for part, lists in evaluator.lists(candidates, [reranker])
                for name, array in zip(("items", "scores"), lists, strict=True)
            }
    serving = {
        "k": task.k,
        "length": task.length,
        "longest": longest,
        "protocol": task.protocol,
        "mask_validation": split.mask_validation,
        "added_strength": added,
        "ratings": ratings,
        "device": ctx.device,
    }
    return Contents(about | serving, scorer, split, task.tail, state)


def _strength_to_add(
    fit: Evaluation, reranker: Reranker, conditions: Sequence[Constraint]
) -> float:
    """About the least that meets every lower bound on APLT; 0 if none is needed or none will do."""
    floors = [each for each in conditions if each.at_least and is_exposure(each.metric)]

    def enough(added: float) -> bool:
        _, lists = next(fit.evaluator.lists(fit.candidates, [reranker.stronger(added)]))
        return not missed(floors, fit.evaluator.exposure(*lists, [each.metric for each in floors]))

    if not floors or enough(0.0) or not enough(STRONGEST):
        return 0.0
    low, high = WEAKEST, STRONGEST
    for _ in range(HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def on_all_data(loaded: Loaded, task: Task, settings: SearchSettings) -> Task:
    """Every pair in train. Users keep their groups, and new ones have one if --groups names it."""
    whole = loaded.whole(settings.data_seed)
    groups = np.full(len(whole.users), -1)
    if settings.groups and loaded.late:
        names: list[str] = []
        given = read_groups(settings.groups, whole, names=names)
        numbers = {name.casefold(): at for at, name in enumerate(task.group_names)}
        groups = np.array([*(numbers.get(name.casefold(), -1) for name in names), -1])[given]
    groups[: len(task.groups)] = task.groups
    tail = read_tail(settings.tail, whole, rules=task.rules) if settings.tail else None
    metrics = ("rmse",) * task.predicts_ratings + (f"ndcg@{task.length}",)
    return replace(task, split=whole, metrics=metrics, reported=(), tail=tail, groups=groups)
