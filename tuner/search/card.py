"""One process for each GPU, in which that card's trials run side by side.

Tune still places each trial on a share of a card, but its worker only forwards the job here.
Processes that share a card take turns, whereas streams of one process overlap.
"""

import os
from importlib import import_module
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tuner.search.trial import Task
from tuner.search.worker import Job, Outcome, run_job
from tuner_models import ops

DEVICE = "cuda"


class _Card:
    def __init__(self, task: Task, gpu: str, device: str) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        import_module("tuner.search.evaluation")  # and so torch, before threads race to import it
        self._task, self._device, self._used = task, device, False

    def run(self, job: Job) -> Outcome:
        try:
            ops.use_own_stream(self._device)
            ops.wait(self._device)
        except RuntimeError:
            # A fault in an earlier kernel spoils CUDA for the whole process. Ray starts a new one.
            if self._used:
                os._exit(1)
            raise
        self._used = True
        return run_job(job, self._task, self._device)


class _Cards:
    """Owns the cards' processes, so that they outlive any one worker and end with the driver."""

    def __init__(self, task: Task, trials_per_card: int, device: str) -> None:
        self._task, self._trials, self._device = ray.put(task), trials_per_card, device
        self._cards: dict[tuple[str, str], Any] = {}

    def card(self, node: str, gpu: str) -> Any:
        if (node, gpu) not in self._cards:
            self._cards[node, gpu] = (
                ray.remote(_Card)
                .options(
                    num_cpus=0,  # the workers that forward to it hold the resources
                    max_concurrency=self._trials,
                    max_restarts=-1,
                    max_task_retries=1,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                )
                .remote(self._task, gpu, self._device)
            )
        return self._cards[node, gpu]


def start_cards(task: Task, share: float) -> Any:
    """On the driver: what workers need to reach their card, when a trial has `share` of one."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    cards = ray.remote(_Cards).options(num_cpus=0, scheduling_strategy=here)
    return cards.remote(task, int(1 / share), DEVICE)


def run_on_card(cards: Any, job: Job) -> Outcome:
    """On a worker: run the job in the process of the GPU that Ray assigned."""
    node, (gpu,) = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
    return ray.get(ray.get(cards.card.remote(node, str(gpu))).run.remote(job))
