"""One process for each GPU, in which that GPU's trials run side by side.

Tune still places each trial on a share of a GPU, but its worker only forwards the job here.
Processes that share a GPU take turns, whereas streams of one process overlap.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil
import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tuner import machine
from tuner.search.execution.runner import Runner
from tuner.search.job import Job, Outcome, Payload
from tuner_models import ops
from tuner_models.ops.constants import STREAMS

DEVICE = "cuda"


class _GpuProcess:
    """Each worker has a thread with its own CUDA stream, which runs all of a trial's steps."""

    def __init__(self, payload: bytes, gpu: str, device: str) -> None:
        machine.take_over_process()
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        import_module("tuner.evaluation.trial")  # and so torch, before threads race to import it
        self._task = ray.get(cloudpickle.loads(payload)).unpack()
        self._device, self._used = device, False
        self._probing = threading.Lock()
        self._streams: dict[int, tuple[ThreadPoolExecutor, Runner]] = {}  # by the worker's pid

    def fault(self) -> str:
        with self._probing:
            return ops.fault(self._device)

    def step(self, worker: int, job: Job | None) -> Outcome:
        if worker not in self._streams:
            self._streams[worker] = ThreadPoolExecutor(1), Runner(self._task, self._device)
        thread, runner = self._streams[worker]
        if job:
            self._drop_orphans()
            thread.submit(self._check).result()
        return thread.submit(runner.step, job).result()

    def close(self, worker: int) -> None:
        if worker in self._streams:
            thread, runner = self._streams[worker]
            thread.submit(runner.close).result()

    def _drop_orphans(self) -> None:
        """A killed worker's trial would keep its stream and its GPU memory for ever."""
        for worker in list(self._streams):
            if not psutil.pid_exists(worker) and (orphan := self._streams.pop(worker, None)):
                thread, runner = orphan
                thread.submit(runner.close)
                thread.shutdown(wait=False)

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


class _Registry:
    """Owns the GPUs' processes, so that they outlive any one worker and end with the driver."""

    def __init__(self, payload: bytes, device: str) -> None:
        self._payload, self._device = payload, device
        self._processes: dict[tuple[str, str], Any] = {}

    def gpu(self, node: str, gpu: str) -> Any:
        if (node, gpu) not in self._processes:
            self._processes[node, gpu] = (
                ray.remote(_GpuProcess)
                .options(
                    num_cpus=0,  # the workers that forward to it hold the resources
                    max_concurrency=STREAMS,
                    max_restarts=-1,
                    max_task_retries=1,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                )
                .remote(self._payload, gpu, self._device)
            )
        return self._processes[node, gpu]


def start_gpu_processes(payload: Payload) -> Any:
    """On the driver: what workers need to reach their GPU."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    gpus = ray.remote(_Registry).options(
        num_cpus=0, max_restarts=-1, max_task_retries=-1, scheduling_strategy=here
    )
    # Ray prints an error if a restartable actor's argument is in the object store, which might
    # drop it. A pickled reference keeps its object there for as long as the driver runs.
    return gpus.remote(cloudpickle.dumps(ray.put(payload)), DEVICE)


class GpuStream:
    """On a worker: a `Runner` in the process of the GPU that Ray assigned."""

    def __init__(self, gpus: Any) -> None:
        node, (gpu,) = ray.get_runtime_context().get_node_id(), ray.get_gpu_ids()
        self._process = ray.get(gpus.gpu.remote(node, str(gpu)))

    def fault(self) -> str:
        """Why the GPU cannot be used, if it cannot."""
        return ray.get(self._process.fault.remote())

    def step(self, job: Job | None) -> Outcome:
        return ray.get(self._process.step.remote(os.getpid(), job))

    def close(self) -> None:
        # Awaited, as the process's threads could otherwise take the next job first, and close that.
        with suppress(ray.exceptions.RayActorError):
            ray.get(self._process.close.remote(os.getpid()))
