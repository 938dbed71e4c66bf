"""How much of a search's time each model deserves."""

import math
from dataclasses import dataclass

import numpy as np

from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Trial
from tuner_metrics import pareto

FLOOR = 0.01  # so that no model is dropped for good
MEMORY = 0.7  # how much of a model's past gain and cost still counts after each of its trials
# A model's weight falls by a factor of e when its own front lacks this share of the hypervolume:
# the first number after many trials, plus the second over the number of its trials.
TOLERANCE, DOUBT = 0.02, 0.15


@dataclass
class _Record:
    values: np.ndarray  # its own front
    violation: float = math.inf
    trials: int = 0
    gain: float = 0.0
    cost: float = 0.0
    volume: tuple[bytes, float] | None = None  # of `values`, and the corner it was measured from


class ModelBandit:
    """Weighs a model by how near its own front is to the whole, and by its recent gain for cost."""

    def __init__(self, goal: Goal) -> None:
        self._records: dict[str, _Record] = {}
        self._goal, self._maximise, self._whole = goal, goal.maximise, front.matrix(goal, ())

    def observe(self, goal: Goal, trial: Trial, cost: float) -> None:
        self._goal = goal
        record = self._records.setdefault(trial.model, _Record(front.matrix(goal, ())))
        before, (self._whole, added) = self._whole, front.joined(goal, self._whole, trial.points)
        record.values, improved = front.joined(goal, record.values, trial.points)
        record.volume = None if improved else record.volume
        record.violation = min([record.violation, *map(goal.violation, trial.points)])
        record.trials += 1
        if record.trials == 1:
            return  # what a first trial gains says more about the order of models than about this
        gain = 0.0
        if added:
            corner = goal.reference(np.vstack([before, self._whole]))
            old, new = (
                pareto.hypervolume(v, self._maximise, corner) for v in (before, self._whole)
            )
            gain = 1 - old / new if new else 0.0
        record.gain, record.cost = MEMORY * record.gain + gain, MEMORY * record.cost + cost

    def weights(self) -> dict[str, float]:
        """For each model that has finished a trial: up to 1 for nearness, and a share of 1 more."""
        rates = {name: each.gain / (each.cost or 1) for name, each in self._records.items()}
        gaps, total = self._gaps(), sum(rates.values()) or 1
        return {
            name: FLOOR
            + math.exp(-gaps[name] / (TOLERANCE + DOUBT / record.trials))
            + rates[name] / total
            for name, record in self._records.items()
        }

    def _gaps(self) -> dict[str, float]:
        """The share of the hypervolume that each model lacks, or how far it is from feasible."""
        if not len(self._whole):
            nearest = min([1.0, *(each.violation for each in self._records.values())])
            return {name: min(1, each.violation) - nearest for name, each in self._records.items()}
        corner = self._goal.reference(self._whole)
        whole, gaps = pareto.hypervolume(self._whole, self._maximise, corner), {}
        for name, record in self._records.items():
            if not record.volume or record.volume[0] != corner.tobytes():
                volume = pareto.hypervolume(record.values, self._maximise, corner)
                record.volume = corner.tobytes(), volume
            gaps[name] = 1 - record.volume[1] / whole if whole else 0.0
            if record.violation:
                gaps[name] = min(1, TOLERANCE + DOUBT + record.violation)
        return gaps
