"""One job on a worker, step by step, from settings to points or a traceback. It needs no Ray."""

from __future__ import annotations

import time
import traceback
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from tuner import machine
from tuner.evaluation.task import Task
from tuner.results.point import BASELINE, Point
from tuner.results.space import Space
from tuner.search.job import Job, Outcome
from tuner_models import ops
from tuner_models.base import ProcessGroup, Shape
from tuner_models.blend import Blend


class Runner:
    """Runs one job after another, a step at a time, so that the driver can stop one early."""

    def __init__(self, task: Task, device: str, group: ProcessGroup | None = None) -> None:
        self._task, self._device, self._group = task, device, group
        self._steps: Generator[Outcome, None, None] | None = None

    def step(self, job: Job | None) -> Outcome:
        """The first step of `job`, or without one the next step of the job in hand."""
        if job:
            self.close()
            self._steps = run_job(job, self._task, self._device, self._group)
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
    job: Job, task: Task, device: str, group: ProcessGroup | None = None
) -> Generator[Outcome, None, None]:
    from tuner.evaluation.racing import Eliminated
    from tuner.evaluation.trial import measure_baselines, points_again, run_blend, run_trial

    started, deadline = time.time(), None
    if job.deadline is not None and job.share is not None:
        deadline = min(job.deadline, started + job.share)
    try:
        model, ctx = job.prepared(device, group)
        machine.check_memory(type(model).__name__, model, Shape.of(task.split.train), job.memory)
        if job.points:
            again, users = points_again(model, _within(task, job), ctx, job.points, job.per_user)
            yield Outcome(started, time.time() - started, tuple(again), per_user=users)
            return
        if job.number == BASELINE:
            params, point, systems = measure_baselines(
                Space.of(job.source), _within(task, job), ctx
            )
            yield Outcome(started, time.time() - started, (point,), params=params, systems=systems)
            return
        if isinstance(model, Blend):
            assert job.rival and job.goal and job.current_front is not None
            blend, gained = run_blend(
                model,
                task,
                ctx,
                rival=job.rival,
                strengths=job.strengths,
                goal=job.goal,
                current_front=job.current_front,
            )
            yield Outcome(started, time.time() - started, tuple(gained), params=blend.model_dump())
            return
        batches = run_trial(
            model,
            task,
            ctx,
            evaluations=job.evaluations,
            strengths=job.strengths,
            deadline=deadline,
            goal=job.goal,
            current_front=job.current_front,
            leader=job.leader,
            races=job.races,
        )
        points: list[Point] = []
        with closing(batches):
            for points in batches:
                last = points[0].epoch >= model.last_epoch
                yield Outcome(started, time.time() - started, tuple(points), last=last)
                if last:
                    return
        if not points:
            raise RuntimeError("the model's fit yielded no scorer")
        error, crowded = "", False
    except Eliminated as raced:
        yield Outcome(started, time.time() - started, estimates=raced.estimates)
        return
    except Exception as raised:
        error, crowded = traceback.format_exc(), device != "cpu" and ops.is_out_of_memory(raised)
    yield Outcome(started, time.time() - started, error=error, out_of_gpu_memory=crowded)


def _within(task: Task, job: Job) -> Task:
    """Without the metrics that the job's model lacks, as a baseline lacks sparsity."""
    given = tuple(name for name in task.metrics if not Space.named(job.source).lacks([name]))
    return task if given == task.metrics else replace(task, metrics=given)
