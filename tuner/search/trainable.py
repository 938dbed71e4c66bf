"""The Ray actor that runs one job after another, keeping the task and compiled kernels."""

from typing import Any

from ray import tune

from tuner import machine
from tuner.search.card import Lane
from tuner.search.ranks import Leader
from tuner.search.worker import Cargo, Runner


class Worker(tune.Trainable):
    def setup(  # type: ignore[override]
        self, config: dict[str, Any], cargo: Cargo, cards: Any, device: str, bundles: list[Any]
    ) -> None:
        machine.take_over_process()
        self._runner: Lane | Leader | Runner
        if cards:
            self._runner = Lane(cards)
        elif len(bundles) > 1:
            self._runner = Leader(cargo, device, bundles)
        else:
            self._runner = Runner(cargo.unload(), device)

    def step(self) -> dict[str, Any]:
        # Taken out, or Tune would send the job back with every result.
        return {"outcome": self._runner.step(self.config.pop("job", None))}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def cleanup(self) -> None:
        self._runner.close()
