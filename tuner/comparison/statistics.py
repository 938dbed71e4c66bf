"""Means over seeds, and paired tests over users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats


@dataclass
class Entry:
    """A model's chosen point, or a baseline, with its test values under each seed."""

    name: str
    about: dict[str, Any] = field(default_factory=dict)
    values: list[Mapping[str, float]] = field(default_factory=list)
    per_user: list[Mapping[str, np.ndarray]] = field(default_factory=list)

    def over_seeds(self, metric: str) -> np.ndarray:
        return np.array([each.get(metric, np.nan) for each in self.values])

    def users(self, metric: str) -> np.ndarray | None:
        """Each user's mean over the seeds, if the metric is a mean over users."""
        if metric not in self.per_user[0]:
            return None
        return np.mean([each[metric] for each in self.per_user], axis=0)


def summarise(
    entries: Sequence[Entry], against: Entry, metrics: Sequence[str], level: float
) -> list[dict[str, Any]]:
    """A row for each entry and metric. All tests together are one family for Holm's method."""
    rows, tested = [], []
    for entry in entries:
        for metric in metrics:
            own, theirs = entry.over_seeds(metric), against.over_seeds(metric)
            row = {"name": entry.name, **entry.about, "metric": metric, "seeds": len(own)}
            row |= {"mean": float(own.mean()), "deviation": _deviation(own)}
            if entry is not against:
                row["difference"] = float(own.mean() - theirs.mean())
                if test := _paired(entry.users(metric), against.users(metric), level):
                    row |= test
                    tested.append((row, _beyond_seeds(own, theirs, level)))
            rows.append(row)
    for (row, beyond_seeds), p in zip(tested, holm([row["p"] for row, _ in tested]), strict=True):
        row |= {"p_holm": p, "significant": p < level and beyond_seeds}
    return rows


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[order.argsort()].tolist()


def _paired(own: np.ndarray | None, theirs: np.ndarray | None, level: float) -> dict[str, float]:
    if own is None or theirs is None or (both := np.isfinite(own - theirs)).sum() < 2:
        return {}
    differences = (own - theirs)[both]
    if not np.ptp(differences):  # which leaves t undefined
        return {"low": differences[0], "high": differences[0], "p": float(not differences[0])}
    test = stats.ttest_1samp(differences, 0)
    low, high = test.confidence_interval(1 - level)
    return {"low": float(low), "high": float(high), "p": float(test.pvalue)}


def _beyond_seeds(own: np.ndarray, theirs: np.ndarray, level: float) -> bool:
    """A lucky seed is better for all users at once, which a test over users cannot see."""
    variances = [
        (each.var(ddof=1) / len(each), len(each) - 1) for each in (own, theirs) if len(each) > 1
    ]
    if not (total := sum(variance for variance, _ in variances)):
        return True
    freedom = total**2 / sum(variance**2 / count for variance, count in variances)  # Welch's
    return bool(abs(own.mean() - theirs.mean()) > stats.t.isf(level / 2, freedom) * total**0.5)


def _deviation(values: np.ndarray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None
