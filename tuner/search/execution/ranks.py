"""One trial trained by several processes of a placement group, over torch.distributed.

The trial's worker is rank 0, and alone evaluates. It calls on the other ranks for one epoch at a
time, so they need not know when or why training ends. They stay alive between trials.
"""

import os
import tempfile
from collections.abc import Generator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from tuner.search.execution.runner import Runner
from tuner.search.job import Job, Outcome, Payload
from tuner_models.base import ProcessGroup

PATIENCE = timedelta(minutes=30)  # for one exchange, which may wait on a rank's set-up


class Leader:
    """A `Runner` whose trained models have the help of the other ranks."""

    def __init__(self, payload: Payload, device: str, bundles: list[dict[str, float]]) -> None:
        self._payload, self._device, self._bundles = ray.put(payload), device, bundles
        self._runner = Runner(
            payload.unpack(), device, ProcessGroup(0, len(bundles), self._start_epoch)
        )
        self._followers: list[Any] = []
        self._job: Job | None = None  # until the followers have been given it

    def step(self, job: Job | None) -> Outcome:
        self._job = job or self._job
        outcome = self._runner.step(job)
        if outcome.error and self._followers:
            self._destroy_group()
        return outcome

    def close(self) -> None:
        self._runner.close()

    def _start_epoch(self) -> None:
        if not self._followers:
            self._create_group()
        for follower in self._followers:
            follower.epoch.remote(self._job)
        self._job = None

    def _create_group(self) -> None:
        placement, size = ray.util.get_current_placement_group(), len(self._bundles)
        assert placement
        meeting = str(Path(tempfile.mkdtemp(dir=Path.cwd()), "meeting"))
        self._followers = [
            ray.remote(_Follower)
            .options(
                num_cpus=bundle["CPU"],
                num_gpus=bundle["GPU"],
                scheduling_strategy=PlacementGroupSchedulingStrategy(placement, rank),
            )
            .remote(self._payload, self._device, rank, size)
            for rank, bundle in enumerate(self._bundles[1:], 1)
        ]
        ray.get([follower.ping.remote() for follower in self._followers])
        for follower in self._followers:
            follower.meet.remote(meeting)
        join(meeting, ProcessGroup(0, size), self._device)

    def _destroy_group(self) -> None:
        """An error may have left ranks mid-exchange, so the next trial gets new ones.

        If the error was a rank's death, this raises, and the trial is run again as a lost one.
        """
        leave()
        followers, self._followers = self._followers, []
        try:
            with suppress(ray.exceptions.GetTimeoutError):
                ray.get([follower.ping.remote() for follower in followers], timeout=10)
        finally:
            for follower in followers:
                ray.kill(follower)


class _Follower:
    def __init__(self, payload: Payload, device: str, rank: int, size: int) -> None:
        self._task, self._device, self._team = payload.unpack(), device, ProcessGroup(rank, size)
        self._epochs: Generator[Any, None, None] | None = None

    def ping(self) -> None:
        """Returns once the process has started and has done all that it was asked."""

    def meet(self, meeting: str) -> None:
        join(meeting, self._team, self._device)

    def epoch(self, job: Job | None) -> None:
        from tuner.evaluation.trial import training

        try:
            if job:
                model, ctx = job.prepared(self._device, self._team)
                self._epochs = training(model, self._task, ctx)
            assert self._epochs
            next(self._epochs)
        except Exception:
            leave()  # so that the leader's exchange fails, and does not wait
            raise


def join(meeting: str, group: ProcessGroup, device: str) -> None:
    """Ranks share a node, so they meet through a file and talk over the loopback interface."""
    from torch import distributed

    os.environ.update(GLOO_SOCKET_IFNAME=loopback(), NCCL_SOCKET_IFNAME=loopback())
    distributed.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        store=distributed.FileStore(meeting, group.size),
        rank=group.rank,
        world_size=group.size,
        timeout=PATIENCE,
    )


def loopback() -> str:
    """The interface's name, which is lo on Linux and lo0 on macOS."""
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, own in interfaces if any(a.address == "127.0.0.1" for a in own))


def leave() -> None:
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()
