"""One process for each GPU, in which that card's trials run side by side.

Tune still places each trial on a share of a card, but its worker only forwards the job here.
Processes that share a card take turns, whereas streams of one process overlap.
"""

import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tuner.search.worker import Cargo, Job, Outcome, Runner
from tuner_models import ops

DEVICE = "cuda"


class _Card:
    """Each worker has a lane: a thread, and so a stream, on which all of a trial's steps run."""

    def __init__(self, cargo: Cargo, gpu: str, device: str) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        import_module("tuner.search.evaluation")  # and so torch, before threads race to import it
        self._task, self._device, self._used = cargo.unload(), device, False
        self._probing = threading.Lock()
        self._lanes: dict[str, tuple[ThreadPoolExecutor, Runner]] = {}

    def fault(self) -> str:
        with self._probing:
            return ops.fault(self._device)

    def step(self, lane: str, job: Job | None) -> Outcome:
        if lane not in self._lanes:
            self._lanes[lane] = ThreadPoolExecutor(1), Runner(self._task, self._device)
        thread, runner = self._lanes[lane]
        if job:
            thread.submit(self._check).result()
        return thread.submit(runner.step, job).result()

    def close(self, lane: str) -> None:
        if lane in self._lanes:
            thread, runner = self._lanes.pop(lane)
            thread.submit(runner.close)
            thread.shutdown()

    def _check(self) -> None:
        try:
            ops.use_own_stream(self._device)
            ops.wait(self._device)
        except RuntimeError:
            # A fault in an earlier kernel spoils CUDA for the whole process. Ray starts a new one.
            if self._used:
                os._exit(1)
            raise
        self._used = True


class _Cards:
    """Owns the cards' processes, so that they outlive any one worker and end with the driver."""

    def __init__(self, cargo: Cargo, trials_per_card: int, device: str) -> None:
        self._cargo, self._trials, self._device = ray.put(cargo), trials_per_card, device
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
                .remote(self._cargo, gpu, self._device)
            )
        return self._cards[node, gpu]


def start_cards(cargo: Cargo, share: float) -> Any:
    """On the driver: what workers need to reach their card, when a trial has `share` of one."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    cards = ray.remote(_Cards).options(num_cpus=0, scheduling_strategy=here)
    return cards.remote(cargo, int(1 / share), DEVICE)


class Lane:
    """On a worker: a `Runner` in the process of the GPU that Ray assigned."""

    def __init__(self, cards: Any) -> None:
        node, (gpu,) = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
        self._card, self._name = ray.get(cards.card.remote(node, str(gpu))), uuid.uuid4().hex

    def fault(self) -> str:
        """Why the GPU cannot be used, if it cannot."""
        return ray.get(self._card.fault.remote())

    def step(self, job: Job | None) -> Outcome:
        return ray.get(self._card.step.remote(self._name, job))

    def close(self) -> None:
        self._card.close.remote(self._name)
