"""Whether an export, read back from its files, does what the search recorded."""

import math
from typing import Any

import torch

from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.task import Task
from tuner.evaluation.trial import evaluate_lists
from tuner.export.recommender import Recommender
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner_metrics import METRICS, parse_metric

TOLERANCE = 1e-5  # as a share of the value


def check(model: Recommender, task: Task, goal: Goal) -> dict[str, Any]:
    """`reproduced` is None after a refit, which leaves nothing to measure accuracy on."""
    about, warnings = model.about, []
    measured = _validation(model, task) if task.split.val.nnz else {}
    recorded = about["val"]
    changed = [
        name
        for name in dict.fromkeys([*about["objectives"], *measured])
        if name in recorded
        and name in measured
        and not math.isclose(measured[name], recorded[name], rel_tol=TOLERANCE, abs_tol=1e-9)
    ]
    if changed:
        values = [f"{name} is {measured[name]:.6g}, not {recorded[name]:.6g}" for name in changed]
        warnings.append(
            f"The export does not reproduce its recorded validation values: {'; '.join(values[:3])}"
            ". Another device or library version, or a change to a plug-in, "
            "can cause that."
        )
    unmet = goal.missed(Point(0, recorded | measured, {}))
    if "refreshed" in about:  # whose exposure is set on the served lists alone
        unmet = [each for each in unmet if not parse_metric(each.measured).exposure]
    if unmet:
        warnings.append(f"On validation it misses {' and '.join(map(str, unmet))}.")
    served = {}
    if task.needs_ranking:
        names = [name for name in (*goal.named, *METRICS) if parse_metric(name).exposure]
        lists = (torch.from_numpy(each)[None] for each in model.lists(model.users))
        served = Evaluator.of(task, "cpu").exposure(next(lists), next(lists), names)
    warnings += [
        f"The lists that it serves have {each.metric} {served[each.metric]:.4f}, which misses "
        f"{each}. Export again with --device cpu."
        for each in goal.missed(Point(0, served, {}))
        if each.metric in served and each not in unmet
    ]
    return {
        "reproduced": not changed if task.split.val.nnz else None,
        "retrained_val": measured,
        "served": served,
        "warnings": warnings,
    }


def _validation(model: Recommender, task: Task) -> dict[str, float]:
    values = evaluate_lists(task, *model.lists(model.users, part="val"), "val")
    if model.about["ratings"]:
        evaluator = Evaluator.of(task, "cpu")
        values |= evaluator.rate(evaluator.predictions(model.scorer))["val"]
    return {name: value for name, value in values.items() if math.isfinite(value)}
