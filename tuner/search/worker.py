"""One job on a worker, from settings to points or to a traceback. It needs no Ray."""

from __future__ import annotations

import time
import traceback
from dataclasses import dataclass

from tuner import machine
from tuner.plugins import load_model
from tuner.search.point import Point
from tuner.search.record import BASELINE
from tuner.search.space import Params, Space
from tuner.search.trial import Task, run_trial
from tuner_models.base import Context, Shape


@dataclass(frozen=True)
class Job:
    number: int
    source: str
    params: Params
    seed: int
    threads: int
    evaluations: int = 1
    strengths: int = 1
    deadline: float | None = None  # the search's
    share: float | None = None  # the most seconds that this trial may take


@dataclass(frozen=True)
class Outcome:
    started: float
    seconds: float
    points: tuple[Point, ...] = ()
    error: str = ""


def run_job(job: Job, task: Task, device: str) -> Outcome:
    started = time.time()
    deadline = None
    if job.deadline is not None and job.share is not None:
        deadline = min(job.deadline, started + job.share)
    try:
        model = load_model(job.source)(**job.params)
        machine.check_memory(type(model).__name__, model, Shape.of(task.split.train))
        if job.number == BASELINE:
            task = _within_reach(task, Space.of(job.source))
        ctx = Context(device, job.seed, job.threads, cache=machine.shared_work())
        batches = run_trial(
            model,
            task,
            ctx,
            evaluations=job.evaluations,
            strengths=job.strengths,
            deadline=deadline,
        )
        points = tuple(point for batch in batches for point in batch)
        if not points:
            raise RuntimeError("the model's fit yielded no scorer")
    except Exception:
        return Outcome(started, time.time() - started, error=traceback.format_exc())
    return Outcome(started, time.time() - started, points)


def _within_reach(task: Task, space: Space) -> Task:
    """The task without what the baseline cannot give, such as sparsity."""
    metrics = tuple(name for name in task.metrics if not space.lacks([name]))
    if metrics == task.metrics:
        return task
    return Task(task.split, metrics, task.k, task.protocol, task.tail, task.groups, task.reported)
