"""The Ray actor that runs one job after another, keeping the task and compiled kernels."""

import gc
import math
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any

import psutil
from ray import tune

from tuner import machine, plugins
from tuner.search.execution.gpu import GpuStream
from tuner.search.execution.ranks import Leader
from tuner.search.execution.runner import Runner
from tuner.search.job import Payload
from tuner_models import ops


class Worker(tune.Trainable):
    """Its config holds a `job` and a `demand`. Tune reuses it only for jobs of the same demand."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["demand"].bundles, "STRICT_PACK")

    def setup(  # type: ignore[override]
        self, config: dict[str, Any], payload: Payload, gpus: Any, device: str, gpu_asked_for: bool
    ) -> None:
        machine.take_over_process()
        self._payload, self._bundles = payload, config["demand"].bundles
        self._device, gpus = (device, gpus) if config["demand"].gpus else ("cpu", None)
        self._stream, self._note = GpuStream(gpus) if gpus else None, ""
        if self._stream and not gpu_asked_for and (fault := self._stream.fault()):
            self._stream, self._device = None, "cpu"
            self._note = (
                f"Trials run on the CPU, as the GPU cannot be used: {fault}\n"
                "--gpus-per-trial 0 lets them use every core."
            )
        self._runner: GpuStream | Leader | Runner | None = None
        self._fresh, self._leak, self._worn = math.inf, math.inf, False
        payload.unpack()

    def step(self) -> dict[str, Any]:
        # Taken out, or Tune would send the job back with every result.
        if job := self.config.pop("job", None):
            self.cleanup()  # the job before it may have been stopped early
            self._worn, self._leak = self._leaks(), job.leak
            # A plug-in needs the global random generators, and so a process, to itself.
            shared = plugins.load(job.source).is_built_in() and self._stream
            self._runner = shared or self._own
        assert self._runner
        outcome = self._runner.step(job)
        retire = self._leaks() if outcome.last else self._worn
        return {"outcome": replace(outcome, note=self._note, retire=retire)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def cleanup(self) -> None:
        if self._runner:
            self._runner.close()

    @cached_property
    def _own(self) -> Leader | Runner:
        import_module("tuner.evaluation.trial")  # first, so that the libraries count as no leak
        self._fresh = _resident()
        if len(self._bundles) > 1:
            return Leader(self._payload, self._device, self._bundles)
        return Runner(self._payload.task, self._device)

    def _leaks(self) -> bool:
        if _resident() - self._fresh > self._leak:
            gc.collect()
            ops.release_memory()
        return _resident() - self._fresh > self._leak


def _resident() -> int:
    """Without shared pages, which are the libraries' and the data's."""
    usage = psutil.Process().memory_info()
    return usage.rss - getattr(usage, "shared", 0)
