"""A trial, and its points: the ways in which it can be used."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Params = dict[str, Any]
Exposure = dict[str, list[float]]  # on test; see `RankingEvaluator.distribution`
PLAIN = "none"  # the re-ranker of a point that has none
BASELINE = -1  # the trial number of the baseline, which is no part of the budget or the front
# Other systems, whose lists the user gave, count down from there.


@dataclass(frozen=True)
class Point:
    """A fit at some epoch (0 for a closed form) with some re-ranking."""

    epoch: int
    val: dict[str, float]
    test: dict[str, float]
    facts: dict[str, float] = field(default_factory=dict)  # the scorer's figures about its fit
    reranker: str = PLAIN
    reranking: Params = field(default_factory=lambda: {"strength": 0.0})  # its settings, as JSON
    # Such as low_test_ndcg, high_test_ndcg and noise_test_umad, if it could reach the front.
    bounds: dict[str, float] = field(default_factory=dict)
    draws: dict[str, str] = field(default_factory=dict, repr=False)  # see `uncertainty.py`
    weighting: Params = field(default_factory=dict)  # its settings that are in effect
    exposure: Exposure = field(default_factory=dict, repr=False)  # if it could reach the front
    refit: dict[str, float] = field(default_factory=dict)  # test, when fitted through validation

    @property
    def strength(self) -> float:
        return self.reranking.get("strength", 0.0)

    @property
    def reranked(self) -> bool:
        return self.reranker != PLAIN


@dataclass(frozen=True, eq=False)
class Trial:
    """One training. A stopped one was under way when the search ended, and runs again on resume.

    A failed one keeps the points of the epochs before its error.
    """

    number: int
    model: str
    params: Params
    status: Literal["complete", "failed", "stopped"]
    started: float
    seconds: float
    points: tuple[Point, ...] = ()
    error: str = ""
    halted: bool = False  # successive halving ended it early
    # If a sample of users showed it to be far behind, it has no points, but that sample's values.
    estimates: Sequence[dict[str, float]] = ()


class Row(NamedTuple):
    trial: Trial
    point: Point

    @property
    def place(self) -> int | None:
        """The number that `--point` takes. A retrained point is not its trial's, and has none."""
        return next((at for at, each in enumerate(self.trial.points) if each is self.point), None)
