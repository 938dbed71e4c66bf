"""Metrics of accuracy, item exposure and user fairness. Importing this does not import torch."""

from tuner_metrics import accuracy, exposure, fairness, rating  # noqa: F401 (they fill METRICS)
from tuner_metrics.base import METRICS, Metric, MetricSpec, parse_metric

__all__ = ["METRICS", "Metric", "MetricSpec", "parse_metric"]

# These two describe the fit and not its output, so a trial reports them itself.
METRICS["sparsity"] = Metric(
    "Share of zeros off the diagonal of the estimated graph.", maximise=True, task="fit"
)
METRICS["seconds"] = Metric("Training time.", maximise=False, task="fit")
