"""Estimated seconds of one core. Unlike the clock, they steer a search the same way each time."""

from tuner.results.point import Trial
from tuner_models.base import Model, Shape

SLOW_EVALUATION = 2.0


def of_evaluation(shape: Shape) -> float:
    """Scoring the catalogue, and measuring a dozen re-rankings."""
    return 0.02 + shape.users * (2.5e-9 * shape.items + 4e-5)


def is_evaluated_once(model: Model, shape: Shape) -> bool:
    """Whether a training is too short for a slow evaluation on the way to pay."""
    evaluation = of_evaluation(shape)
    return evaluation > SLOW_EVALUATION and model.effort(shape) * model.last_epoch < 2 * evaluation


def of_trial(model: Model, trial: Trial, shape: Shape) -> float:
    epochs = {point.epoch for point in trial.points} or {0}
    return model.effort(shape) * max(1, *epochs) + len(epochs) * of_evaluation(shape)


def of_least_trial(model: Model, shape: Shape) -> float:
    """Up to its first points: one fit, one epoch or a short training, and an evaluation."""
    epochs = model.last_epoch if is_evaluated_once(model, shape) else 1
    return model.effort(shape) * max(epochs, 1) + of_evaluation(shape)


def of_first_trial(model: Model, shape: Shape) -> float:
    """A closed form's fit, or about as much of a training as it takes to judge it."""
    return min(max(model.last_epoch, 1), 10) * max(model.effort(shape), of_evaluation(shape))
