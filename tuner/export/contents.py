"""Train a point again, and gather what serving it needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tuner import machine
from tuner.data import Loaded
from tuner.errors import InputError
from tuner.evaluation.single import extended
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.task import Task
from tuner.evaluation.trial import retrain
from tuner.export import histories, shortlist
from tuner.export.format import Contents
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.settings import EvaluationSettings
from tuner_metrics import parse_metric
from tuner_metrics.base import MAX_CUTOFF
from tuner_models.base import Context, Model
from tuner_models.rerank.base import Reranker, State
from tuner_models.scorers import Deferred
from tuner_models.weighting import Weighting

PARTS = ("val", "test", "served")
WEAKEST, PROBE, STRONGEST, STEPS, HALVINGS = 0.01, 0.1, 1e4, 13, 6  # of an added strength


def gather(
    model: Model,
    task: Task,
    ctx: Context,
    point: Point,
    goal: Goal,
    about: dict[str, Any],
    baseline: Model,
) -> Contents:
    split, longest, reranker = task.split, MAX_CUTOFF, task.reranker_of(point)
    ratings = (
        [float(split.train.data.min()), float(split.train.data.max())]
        if task.predicts_ratings
        else None
    )
    for trained in retrain(model, task, ctx, [point.epoch]):
        fit = trained.weighted(point.weighting)
        scorer, evaluator = fit.scorer, fit.evaluator
        if scorer.factors:  # their ranking is the same on any number of threads
            torch.set_num_threads(machine.cores())
        added = _strength_to_add(fit, point, goal)
        state = _states(fit, reranker, added)
        while type(scorer) is Deferred:
            scorer = scorer.built
        weighting, filters = Weighting(**point.weighting), trained.scorer.filters_history
        history = histories.arrays_of(scorer, split, weighting, filters)
        if type(scorer) not in shortlist.BUILT_IN:
            longest, ratings = max(shortlist.LONGEST, task.length), None
            length = min(longest, len(task.tail))
            scorer = shortlist.Shortlist.of(scorer, split, task.tail, length, ctx.device)
        # An export holds no code, so it holds the finished lists of what it cannot compute.
        shortened = isinstance(scorer, shortlist.Shortlist)
        if not reranker.is_built_in() or (reranker.reads_all_scores and shortened):
            candidates, longest = evaluator.candidates(fit.scorer, PARTS), task.length
            used = dict.fromkeys(PARTS, reranker) | {"served": reranker.stronger(added)}
            state = {
                f"{part}.{name}": array[0]
                for part in PARTS
                for _, lists in evaluator.lists(candidates, [used[part]], [part])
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
        "ranks": "ranking" in model.tasks,
        "device": ctx.device,
    }
    popular = next(baseline.fit(split.train, task.context(ctx))).scores(slice(0, 1))[0]
    scores = popular.numpy(force=True)
    return Contents(about | serving, scorer, split, task.tail, state, scores, history)


def _states(fit: Evaluation, reranker: Reranker, added: float) -> State:
    """The re-ranker's arrays, and under a part's name those that differ for its masks."""
    evaluator = fit.evaluator
    # With one more user, in no group, who stands for every new one.
    groups = torch.nn.functional.pad(evaluator.context.groups, (0, 1), value=-1)
    ctx = evaluator.context._replace(groups=groups)
    found = reranker.fit(fit.candidates["val"], ctx)
    own = {"served": reranker.stronger(added)} if added or reranker.reads_all_scores else {}
    candidates = fit.candidates
    if reranker.reads_all_scores:
        candidates = evaluator.candidates(fit.scorer, PARTS) | candidates
        own["test"] = reranker
    for part, each in own.items():
        state = each.fit(candidates[part if each.reads_all_scores else "val"], ctx)
        found |= {f"{part}.{name}": x for name, x in state.items()}
    return found


def _strength_to_add(fit: Evaluation, point: Point, goal: Goal) -> float:
    """About the least change with which the served lists meet every bound on exposure.

    Serving masks more than validation does, and a refit moves the scores and the tail.
    A point that was named exactly is not held to a bound that it misses on validation.
    """
    bounds = [
        x
        for x in goal.constraints
        if parse_metric(x.measured).exposure and x not in goal.missed(point)
    ]
    if not bounds:
        return 0.0
    reranker, evaluator = fit.task.reranker_of(point), fit.evaluator
    candidates = evaluator.candidates(fit.scorer, ("val", "served"))

    def served(added: float) -> Point:
        _, lists = next(evaluator.lists(candidates, [reranker.stronger(added)], ["served"]))
        return Point(0, evaluator.exposure(*lists, [each.metric for each in bounds]), {})

    def violation(added: float) -> float:
        return replace(goal, constraints=tuple(bounds)).violation(served(added))

    if not (now := violation(0.0)):
        return 0.0
    sign = 1 if violation(PROBE) < now or violation(-PROBE) >= now else -1
    steps = (sign * np.geomspace(WEAKEST, STRONGEST, STEPS)).tolist()
    high = next((each for each in steps if not violation(each)), None)
    if high is None:
        values = ", ".join(f"{name} {value:.4f}" for name, value in served(0.0).val.items())
        raise InputError(
            f"As served, this point's lists have {values}, and no strength meets "
            f"{' and '.join(map(str, bounds))}. Ask for less, or name a point with more margin."
        )
    low = 0.0
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if violation(middle) else (low, middle)
    return high


def on_all_data(loaded: Loaded, task: Task, settings: EvaluationSettings) -> Task:
    """Every pair in train, and so nothing to measure."""
    metrics = ("rmse",) * task.predicts_ratings + (f"ndcg@{task.length}",)
    task = replace(task, metrics=metrics, reported=())
    return extended(loaded, task, settings, loaded.whole(settings.data_seed))
