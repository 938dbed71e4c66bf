"""A run as an Optuna study whose best trials are those of the front."""

import warnings
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial

from tuner.results import journal
from tuner.results.front import point_to_observe
from tuner.results.point import Row
from tuner.results.result import Result
from tuner.results.stored import JOURNAL, open_run

OFF_THE_FRONT = "off the front"


def open_study(run: str | Path) -> optuna.Study:
    """A copy in memory, so nothing that is done to it changes the run.

    The journal has the point that added most when a trial ended, and Optuna never lets
    that change. Here a trial has its first point in front.csv, if it has any.
    """
    path = Path(run).expanduser()
    result = open_run(path).result
    optuna_trials = optuna.load_study(
        study_name=journal.STUDY, storage=journal.open_storage(path / JOURNAL)
    ).get_trials(deepcopy=False)
    study = optuna.create_study(study_name=journal.STUDY, directions=result.goal.directions)
    name_metrics(study, result.goal.objectives)
    on_front = {row.trial.number: row for row in reversed(result.front)}
    trials = {trial.number: trial for trial in result.trials}
    for recorded in optuna_trials:
        trial = trials.get(recorded.number)
        if trial and trial.points:
            row = on_front.get(trial.number) or Row(
                trial, point_to_observe(result.goal, result.front, trial.points)
            )
            study.add_trial(_standing_for(recorded, row, result, trial.number in on_front))
        else:
            study.add_trial(recorded)
    return study


def name_metrics(study: optuna.Study, objectives: tuple[str, ...]) -> None:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(list(objectives))


def _standing_for(recorded: FrozenTrial, row: Row, result: Result, on_front: bool) -> FrozenTrial:
    goal = result.goal
    shortfalls = {str(each): goal.shortfall(each, row.point) for each in goal.constraints}
    trial = optuna.trial.create_trial(
        values=[row.point.val[name] for name in goal.objectives],
        params=recorded.params,
        distributions=recorded.distributions,
        user_attrs={"point": row.place},
        # Optuna cannot see that a trial is dominated by another's second point.
        constraints=shortfalls | {OFF_THE_FRONT: float(not on_front)},
    )
    trial.datetime_start = recorded.datetime_start or trial.datetime_start
    trial.datetime_complete = recorded.datetime_complete or trial.datetime_complete
    return trial
