"""Errors of predicted ratings, pooled over the held-out pairs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tuner_metrics.base import metric, parse_metric

if TYPE_CHECKING:
    from torch import Tensor


@metric(maximise=False, task="rating", accuracy=True)
def rmse(errors: Tensor) -> Tensor:
    """Root mean squared error of predicted ratings."""
    return errors.square().mean(-1).sqrt()


@metric(maximise=False, task="rating", accuracy=True)
def mae(errors: Tensor) -> Tensor:
    """Mean absolute error of predicted ratings."""
    return errors.abs().mean(-1)


def measure(predicted: Tensor, actual: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
    """Each named metric in float64, over the last axis."""
    errors = predicted.double() - actual.double()
    return {name: parse_metric(name).formula("rating")(errors) for name in names}
