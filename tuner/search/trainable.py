"""The Ray actor that runs one job after another, keeping the task and compiled kernels."""

import time
import uuid
from typing import Any

from ray import tune
from ray.experimental import internal_kv

from tuner.search.card import run_on_card
from tuner.search.trial import Task
from tuner.search.worker import run_job


class Barrier:
    """Holds the first results back until every worker has started.

    Otherwise the first warm worker takes over each waiting trial, Tune discards the worker that
    was starting for it, and short trials all run on one core. Ray's key-value store does the
    counting, since an actor for it would cost one more Python process.
    """

    def __init__(self, workers: int, timeout: float = 15) -> None:
        self._workers, self._timeout = workers, timeout
        self._prefix = f"tuner/{uuid.uuid4().hex}/"

    def arrive(self) -> None:
        self._give_up = time.monotonic() + self._timeout
        internal_kv._internal_kv_put(self._prefix + uuid.uuid4().hex, b"")

    def wait(self) -> None:
        while time.monotonic() < self._give_up:
            if len(internal_kv._internal_kv_list(self._prefix)) >= self._workers:
                self._give_up = 0
            else:
                time.sleep(0.05)


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], task: Task, barrier: Barrier, cards: Any) -> None:  # type: ignore[override]
        self._task, self._barrier, self._cards = task, barrier, cards
        barrier.arrive()

    def step(self) -> dict[str, Any]:
        job = self.config["job"]
        outcome = run_on_card(self._cards, job) if self._cards else run_job(job, self._task, "cpu")
        self._barrier.wait()
        return {"outcome": outcome, "done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True
