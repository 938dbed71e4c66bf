"""The Optuna study in the run folder: the record from which everything else can be rebuilt."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from tuner.search.point import Point
from tuner.search.record import Trial
from tuner.search.sampling import Directions, Proposal, Told, distributions, tell
from tuner.search.space import Space
from tuner_models.base import Choice

STUDY = "search"


class Journal:
    def __init__(self, path: Path, directions: Directions, spaces: list[Space]) -> None:
        self._models = Choice(*(space.name for space in spaces))
        self._open: dict[int, optuna.Trial] = {}
        self._study = optuna.create_study(
            storage=_storage(path),
            study_name=STUDY,
            directions=directions,
            sampler=optuna.samplers.RandomSampler(),  # never consulted: every trial is enqueued
        )

    def begin(self, proposal: Proposal) -> int:
        """Record a running trial, and give its number."""
        space = proposal.space
        params = {f"{space.name}.{key}": value for key, value in proposal.params.items()}
        marks = {f"{space.name}.{key}": mark for key, mark in space.searched.items()}
        self._study.enqueue_trial({"model": space.name, **params})
        trial = self._study.ask(distributions({"model": self._models, **marks}))
        self._open[trial.number] = trial
        return trial.number

    def finish(self, trial: Trial, told: Told | None) -> None:
        entry = self._open.pop(trial.number)
        entry.set_user_attr("trial", asdict(trial))
        if told:
            tell(self._study, entry, told)
        else:
            self._study.tell(entry, state=TrialState.FAIL)

    def keep_baseline(self, trial: Trial) -> None:
        self._study.set_user_attr("baseline", asdict(trial))


def read(path: Path) -> tuple[Trial | None, list[Trial]]:
    """The baseline and the finished trials, with all their points."""
    study = optuna.load_study(study_name=STUDY, storage=_storage(path))
    baseline = study.user_attrs.get("baseline")
    entries = [each.user_attrs for each in study.get_trials(deepcopy=False)]
    trials = [_trial(entry["trial"]) for entry in entries if "trial" in entry]
    return _trial(baseline) if baseline else None, trials


def _storage(path: Path) -> JournalStorage:
    return JournalStorage(JournalFileBackend(str(path)))


def _trial(stored: dict[str, Any]) -> Trial:
    return replace(Trial(**stored), points=tuple(Point(**point) for point in stored["points"]))
