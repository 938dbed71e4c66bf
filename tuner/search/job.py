"""What the driver sends to a worker, and what comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tuner import machine, plugins
from tuner.evaluation.task import Task
from tuner.evaluation.weighting import Leader
from tuner.results.goal import Goal
from tuner.results.point import Params, Point
from tuner_models.base import Context, Model, ProcessGroup


class Payload(NamedTuple):
    """What every worker gets once, through Ray, so that no file system need be shared."""

    task: Task
    code: plugins.Code

    def unpack(self) -> Task:
        plugins.receive(self.code)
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
    deadline: float | None = None  # the search's
    share: float | None = None  # the most seconds that this trial may take
    memory: float = math.inf  # the most bytes that fitting may take
    leak: float = math.inf  # the most bytes that earlier jobs may have left behind in a worker
    goal: Goal | None = None
    current_front: np.ndarray | None = field(default=None, repr=False)  # the front so far
    leader: Leader | None = None
    races: bool = False  # whether a sample of users may show that the fit is not worth ranking
    rival: Point | None = field(default=None, repr=False)  # that a blend has to beat
    points: tuple[Point, ...] = field(default=(), repr=False)  # to train again, not to search
    per_user: bool = False  # whether each user's values at those points are wanted

    def __deepcopy__(self, memo: object) -> "Job":
        return self  # it never changes, and Tune would copy it several times

    def prepared(self, device: str, group: ProcessGroup | None) -> tuple[Model, Context]:
        ctx = Context(device, self.seed, self.threads, cache=machine.shared_work(), group=group)
        return plugins.load(self.source)(**self.params), ctx


@dataclass(frozen=True)
class Outcome:
    """One step of a job: the points of one more epoch, or its end."""

    started: float
    seconds: float
    points: tuple[Point, ...] = field(default=(), repr=False)
    error: str = ""
    last: bool = True
    estimates: Sequence[dict[str, float]] = field(default=(), repr=False)  # see `Trial`
    out_of_gpu_memory: bool = False
    note: str = ""  # for the user, about the worker
    params: Params = field(default_factory=dict)  # of a baseline or blend, which chooses them
    systems: dict[str, Point] = field(default_factory=dict, repr=False)  # the other baselines
    per_user: Sequence[dict[str, np.ndarray]] = field(default=(), repr=False)  # for each point
    retire: bool = False  # the worker holds too much memory to be given another job
