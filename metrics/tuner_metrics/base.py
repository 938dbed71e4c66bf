"""The table of metrics, and how a user names one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import getdoc
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

    Formula = Callable[..., Tensor]

Kind = Literal["ranking", "rating", "fit"]
MAX_CUTOFF = 1000
# Details that a search records beside the metrics, each followed by a number from 1.
GROUP, BAND = "ndcg_group", "slots_band"
MOST_GROUPS = 32  # beyond which groups are not treated one by one


@dataclass(frozen=True)
class Metric:
    summary: str
    maximise: bool
    task: Kind = "ranking"
    accuracy: bool = False  # whether a model must be right to do well on it
    grouped: bool = False  # whether it needs two user groups
    formula: Formula | None = None
    source: str = ""  # of a plug-in, as file.py:name
    exposure: bool = False  # whether lists alone decide it, with no held-out item
    by_provider: bool = False  # whether it needs groups of items


METRICS: dict[str, Metric] = {}
# Users' metrics, measured only when asked for. One that a run folder declares has no formula.
PLUGINS: dict[str, Metric] = {}


def metric(
    *,
    maximise: bool,
    task: Kind = "ranking",
    accuracy: bool = False,
    grouped: bool = False,
    exposure: bool = False,
    by_provider: bool = False,
) -> Callable[[Formula], Formula]:
    """Make a function a metric of the same name. Its docstring's first line is the summary."""

    def register(formula: Formula) -> Formula:
        summary = (getdoc(formula) or "").partition("\n")[0]
        entry = vars(formula)["metric"] = Metric(
            summary,
            maximise,
            task,
            accuracy,
            grouped,
            formula,
            exposure=exposure,
            by_provider=by_provider,
        )
        if formula.__module__.startswith(f"{__package__}."):  # so that no plug-in replaces one
            METRICS[formula.__name__.rstrip("_")] = entry
        return formula

    return register


@dataclass(frozen=True)
class MetricSpec:
    """A metric as it was asked for. Without a cut-off, the run's `k` applies."""

    name: str
    cutoff: int | None = None

    def __str__(self) -> str:
        return self.name if self.cutoff is None else f"{self.name}@{self.cutoff}"

    @property
    def metric(self) -> Metric:
        return METRICS.get(self.name) or PLUGINS[self.name]

    @property
    def maximise(self) -> bool:
        return self.metric.maximise

    @property
    def sign(self) -> int:
        """What to multiply a value by, so that more is better."""
        return 1 if self.maximise else -1

    @property
    def task(self) -> Kind:
        return self.metric.task

    @property
    def accuracy(self) -> bool:
        return self.metric.accuracy

    @property
    def grouped(self) -> bool:
        return self.metric.grouped

    @property
    def exposure(self) -> bool:
        return self.metric.exposure

    @property
    def held_out(self) -> bool:
        """Whether its value is an estimate from held-out pairs."""
        return self.task != "fit" and not self.exposure

    def formula(self, task: Kind) -> Formula:
        formula = self.metric.formula
        if formula is None or self.task != task:
            raise ValueError(f"{self.name!r} is a {self.task} metric, not a {task} metric.")
        return formula


def parse_metric(text: str) -> MetricSpec:
    """Read `ndcg` or `ndcg@10`, in any case. A ValueError carries a message for users."""
    name, at, cutoff = text.strip().lower().partition("@")
    if name not in METRICS and name not in PLUGINS:
        close = get_close_matches(name, METRICS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"Unknown metric {text!r}.{hint} The metrics are {', '.join(METRICS)}; "
            "name one of your own as file.py:name."
        )
    if not at:
        return MetricSpec(name)
    if MetricSpec(name).task != "ranking":
        raise ValueError(f"{text!r}: only ranking metrics take a cut-off. Write {name!r}.")
    if not re.fullmatch("[0-9]{1,20}", cutoff) or not 1 <= int(cutoff) <= MAX_CUTOFF:
        raise ValueError(
            f"{text!r}: a cut-off is a whole number from 1 to {MAX_CUTOFF}, as in '{name}@10'."
        )
    return MetricSpec(name, int(cutoff))
