"""Which hyperparameters mattered for each objective, by Optuna's PED-ANOVA."""

from collections.abc import Sequence
from typing import NamedTuple

from tuner.results.point import Trial
from tuner.results.result import Result
from tuner.results.space import Space

FEWEST_TRIALS = 12  # of a model, below which shares would be mostly chance
GOOD = 0.25  # the share of trials whose settings are contrasted with all


class Importance(NamedTuple):
    objective: str
    model: str
    parameter: str
    share: float  # of 1, for each objective and model


def importances(result: Result, spaces: Sequence[Space]) -> list[Importance]:
    """Of a trial's best value without re-ranking, which would bring every trial to one APLT."""
    found = []
    for space in spaces:
        trials = [trial for trial in result.having("complete") if trial.model == space.name]
        if len(trials) < FEWEST_TRIALS or len(space.searched) < 2:
            continue
        for name, sign in zip(result.goal.objectives, result.goal.signs, strict=True):
            losses = [_least(trial, name, -sign) for trial in trials]
            if len(set(losses)) > 1:
                shares = _shares(space, trials, losses)
                found += [Importance(name, space.name, *each) for each in shares.items()]
    return found


def _least(trial: Trial, name: str, sign: int) -> float:
    plain = [point.val for point in trial.points if not point.reranked] or trial.estimates[:1]
    return min(sign * values[name] for values in plain)


def _shares(space: Space, trials: Sequence[Trial], losses: Sequence[float]) -> dict[str, float]:
    import optuna
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from tuner.results.distributions import distributions

    ranges, study = distributions(space.searched), optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(
            params={key: trial.params[key] for key in ranges}, distributions=ranges, value=loss
        )
        for trial, loss in zip(trials, losses, strict=True)
    )
    evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD)
    shares = get_param_importances(study, evaluator=evaluator)
    return {parameter: float(share) for parameter, share in shares.items()}
