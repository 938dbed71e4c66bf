"""The APLT of lists as they are served. It needs no held-out data, so a refit has it too."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tuner.export.choice import missed
from tuner.search.goal import Constraint
from tuner_metrics import parse_metric

WEAKEST, STRONGEST, HALVINGS = 1e-6, 1e6, 16


def measure(items: np.ndarray, tail: np.ndarray, k: int, names: Iterable[str]) -> dict[str, float]:
    """Those of `names` that are APLT, as the mean over all of the [users, length] lists."""
    values = {}
    for name in filter(is_exposure, names):
        top = items[:, : parse_metric(name).cutoff or k]
        lengths, in_tail = (top >= 0).sum(1), np.append(tail, 0)[top].sum(1)
        values[name] = float(np.mean(in_tail / lengths.clip(min=1)))
    return values


def is_exposure(name: str) -> bool:
    return parse_metric(name).name == "aplt"


def strength_to_add(
    lists_with: Callable[[float], np.ndarray],
    tail: np.ndarray,
    k: int,
    conditions: Sequence[Constraint],
) -> float:
    """About the least that meets every lower bound on APLT; 0 if none is needed or none will do."""
    floors = [each for each in conditions if each.at_least and is_exposure(each.metric)]

    def enough(added: float) -> bool:
        return not missed(floors, measure(lists_with(added), tail, k, (f.metric for f in floors)))

    if not floors or enough(0.0) or not enough(STRONGEST):
        return 0.0
    low, high = WEAKEST, STRONGEST
    for _ in range(HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
