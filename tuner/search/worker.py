"""One job on a worker, step by step, from settings to points or a traceback. It needs no Ray."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tuner import machine, plugins
from tuner.search.goal import Goal
from tuner.search.point import Point
from tuner.search.record import BASELINE
from tuner.search.space import Params, Space
from tuner.search.trial import Task, run_trial
from tuner_models import ops
from tuner_models.base import Context, Model, Shape, Team

if TYPE_CHECKING:
    import numpy as np


class Cargo(NamedTuple):
    """What every worker gets once, through Ray, so that no file system need be shared."""

    task: Task
    plugins: dict[str, bytes]

    def unload(self) -> Task:
        plugins.receive(self.plugins)
        return self.task


@dataclass(frozen=True)
class Job:
    number: int
    source: str
    params: Params
    seed: int
    threads: int
    evaluations: int | tuple[int, ...] = 1  # how many, or at which epochs
    strengths: int = 1
    flat: bool = False
    deadline: float | None = None  # the search's
    share: float | None = None  # the most seconds that this trial may take
    memory: float = math.inf  # the most bytes that fitting may take
    leak: float = math.inf  # the most bytes that earlier jobs may have left behind in a worker
    goal: Goal | None = None
    rivals: np.ndarray | None = field(default=None, repr=False)  # the front so far

    def __deepcopy__(self, memo: object) -> Job:
        return self  # it never changes, and Tune would copy it several times

    def prepared(self, device: str, team: Team | None) -> tuple[Model, Context]:
        ctx = Context(device, self.seed, self.threads, cache=machine.shared_work(), team=team)
        return plugins.load_model(self.source)(**self.params), ctx


@dataclass(frozen=True)
class Outcome:
    """One step of a job: the points of one more epoch, or its end."""

    started: float
    seconds: float
    points: tuple[Point, ...] = field(default=(), repr=False)
    error: str = ""
    last: bool = True
    out_of_gpu_memory: bool = False
    note: str = ""  # for the user, about the worker
    retire: bool = False  # the worker holds too much memory to be given another job


class Runner:
    """Runs one job after another, a step at a time, so that the driver can stop one early."""

    def __init__(self, task: Task, device: str, team: Team | None = None) -> None:
        self._task, self._device, self._team = task, device, team
        self._steps: Generator[Outcome, None, None] | None = None

    def step(self, job: Job | None) -> Outcome:
        """The first step of `job`, or without one the next step of the job in hand."""
        if job:
            self.close()
            self._steps = run_job(job, self._task, self._device, self._team)
        if self._steps is None:
            raise RuntimeError("the job in hand was lost when its process was restarted")
        outcome = next(self._steps)
        if outcome.last:
            self.close()
        return outcome

    def close(self) -> None:
        if self._steps:
            self._steps.close()
            ops.release(self._device)
        self._steps = None


def run_job(
    job: Job, task: Task, device: str, team: Team | None = None
) -> Generator[Outcome, None, None]:
    started = time.time()
    deadline = None
    if job.deadline is not None and job.share is not None:
        deadline = min(job.deadline, started + job.share)
    try:
        model, ctx = job.prepared(device, team)
        machine.check_memory(type(model).__name__, model, Shape.of(task.split.train), job.memory)
        if job.number == BASELINE:
            task = _within_reach(task, Space.of(job.source))
        batches = run_trial(
            model,
            task,
            ctx,
            evaluations=job.evaluations,
            strengths=job.strengths,
            flat=job.flat,
            deadline=deadline,
            goal=job.goal,
            rivals=job.rivals,
        )
        points: list[Point] = []
        with closing(batches):
            for points in batches:
                last = points[0].epoch >= getattr(model, "epochs", 0)
                yield Outcome(started, time.time() - started, tuple(points), last=last)
                if last:
                    return
        if not points:
            raise RuntimeError("the model's fit yielded no scorer")
        error, crowded = "", False
    except Exception as raised:
        error, crowded = traceback.format_exc(), device != "cpu" and ops.is_out_of_memory(raised)
    yield Outcome(started, time.time() - started, error=error, out_of_gpu_memory=crowded)


def _within_reach(task: Task, space: Space) -> Task:
    """The task without what the baseline cannot give, such as sparsity."""
    metrics = tuple(name for name in task.metrics if not space.lacks([name]))
    if metrics == task.metrics:
        return task
    same = task.k, task.protocol, task.tail, task.groups, task.reported
    return Task(task.split, metrics, *same, rules=task.rules)
