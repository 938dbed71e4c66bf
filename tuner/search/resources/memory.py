"""Estimated bytes of a search's processes, and how many trials may share a node."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuner import machine
from tuner.evaluation.task import SLOTS_AT_ONCE, Task
from tuner.settings import SearchSettings
from tuner_models.base import Model, Shape

LIBRARIES = 550_000_000  # of a worker: torch, Numba and Ray
KERNELS = 400_000_000  # that a worker may have compiled
DRIVER = 800_000_000  # with MLflow, and Ray's own processes
IDLE_SHARE = 2 / 3  # the most that workers may take before any trial runs


def of_evaluation(shape: Shape, length: int) -> int:
    """The candidates of three tiers for two parts, and the lists and scores in hand."""
    slots = shape.users * length
    lists = min(24 * slots, max(slots, SLOTS_AT_ONCE))
    scores = min(shape.users * shape.items, max(1 << 23, 64 * shape.items))
    return 96 * slots + 24 * lists + 12 * scores


@dataclass(frozen=True)
class Memory:
    """`limit` is what the workers of one node may use together, `reserved` of it for trials."""

    limit: float
    shape: Shape
    length: int
    ranks: int
    reserved: int = 0

    @classmethod
    def of(cls, settings: SearchSettings, task: Task) -> Memory:
        shape = Shape.of(task.split.train)
        if settings.cluster:
            limit = settings.memory or math.inf
        else:
            whole = settings.memory or min(machine.total_memory() // 2, machine.free_memory())
            limit = whole - DRIVER - 120 * shape.pairs
        return cls(limit, shape, task.depth, max(settings.ranks, int(settings.gpus_per_trial or 0)))

    @property
    def worker(self) -> int:
        """Between trials, with the data and what it is judged by."""
        return self.ranks * (LIBRARIES + 70 * self.shape.pairs + 150 * self.shape.users)

    def trial(self, model: Model | None) -> int:
        """On top of its worker's. None is a trial that only evaluates."""
        fitting = self.ranks * model.memory(self.shape) if model else 0
        return fitting + of_evaluation(self.shape, self.length)

    def on_node(self, size: float) -> Memory:
        return replace(self, limit=min(self.limit, size))

    def workers(self, wanted: int) -> int:
        room = min(IDLE_SHARE * self.limit, self.limit - self.reserved) / self.worker
        return wanted if room >= wanted else min(wanted, max(1, int(room)))

    def spare(self, workers: float) -> float:
        """What that many workers leave for their trials."""
        return self.limit - workers * self.worker

    def for_model(self, workers: float) -> float:
        """The most that one model may take beside that many workers."""
        return (self.spare(workers) - self.trial(None)) / self.ranks

    def leak(self, workers: int) -> float:
        """What a worker may keep between trials: its data, and half of its share of the rest."""
        limit = self.limit if math.isfinite(self.limit) else machine.total_memory() / 2
        share = max(0.0, limit / workers - self.worker)
        return self.worker - self.ranks * LIBRARIES + max(KERNELS, share / 2)

    def offered(self, wanted: int) -> float:
        """The same where at most one worker gives way. It never falls as the limit rises."""
        return self.for_model(min(wanted, max(1, IDLE_SHARE * self.limit / self.worker - 1)))

    def holds(self, needs: Iterable[int], workers: int) -> bool:
        """Whichever of these trials Ray puts on the node together."""
        return fit_together(needs, workers, self.spare(workers))


def fit_together(needs: Iterable[int], at_once: int, room: float) -> bool:
    """Whether the largest `at_once` of these fit. One alone is always tried."""
    together = sorted(needs)[-at_once:] if at_once else []
    return len(together) < 2 or sum(together) <= room
