"""Estimated seconds of one core. Unlike the clock, they steer a search the same way each time."""

from tuner.results.point import Trial
from tuner_models.base import Model, Shape


def of_evaluation(shape: Shape) -> float:
    """Scoring the catalogue, and measuring a dozen re-rankings."""
    return 0.02 + shape.users * (2.5e-9 * shape.items + 4e-5)


def of_trial(model: Model, trial: Trial, shape: Shape) -> float:
    epochs = {point.epoch for point in trial.points} or {0}
    return model.effort(shape) * max(1, *epochs) + len(epochs) * of_evaluation(shape)


def of_least_trial(model: Model, shape: Shape) -> float:
    """One fit or epoch, and its evaluation."""
    return model.effort(shape) + of_evaluation(shape)


def of_first_trial(model: Model, shape: Shape) -> float:
    """A closed form's fit, or about as much of a training as it takes to judge it."""
    return min(max(model.last_epoch, 1), 10) * max(model.effort(shape), of_evaluation(shape))
