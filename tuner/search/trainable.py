"""The Ray actor that runs one job after another, keeping the task and compiled kernels."""

import gc
import math
from dataclasses import replace
from importlib import import_module
from typing import Any

import psutil
from ray import tune

from tuner import machine
from tuner.search.card import Lane
from tuner.search.ranks import Leader
from tuner.search.worker import Cargo, Runner
from tuner_models import ops


class Worker(tune.Trainable):
    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        cargo: Cargo,
        cards: Any,
        device: str,
        bundles: list[Any],
        gpu_asked_for: bool,
    ) -> None:
        machine.take_over_process()
        self._runner: Lane | Leader | Runner
        lane, self._note = Lane(cards) if cards else None, ""
        if lane and not gpu_asked_for and (fault := lane.fault()):
            lane, device = None, "cpu"
            self._note = (
                f"Trials run on the CPU, as the GPU cannot be used: {fault}\n"
                "--gpus-per-trial 0 lets them use every core."
            )
        if lane:
            self._runner = lane
        else:
            import_module("tuner.search.evaluation")  # so that the libraries count as no leak
            many = len(bundles) > 1
            self._runner = (
                Leader(cargo, device, bundles) if many else Runner(cargo.unload(), device)
            )
        self._fresh, self._leak, self._worn = _resident(), math.inf, False

    def step(self) -> dict[str, Any]:
        # Taken out, or Tune would send the job back with every result.
        if job := self.config.pop("job", None):
            self._runner.close()  # the job before it may have been stopped early
            self._worn, self._leak = self._leaks(), job.leak
        outcome = self._runner.step(job)
        retire = self._leaks() if outcome.last else self._worn
        return {"outcome": replace(outcome, note=self._note, retire=retire)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def cleanup(self) -> None:
        self._runner.close()

    def _leaks(self) -> bool:
        if _resident() - self._fresh > self._leak:
            gc.collect()
            ops.release_memory()
        return _resident() - self._fresh > self._leak


def _resident() -> int:
    """Without shared pages, which are the libraries' and the data's."""
    usage = psutil.Process().memory_info()
    return usage.rss - getattr(usage, "shared", 0)
