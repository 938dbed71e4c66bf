"""The Optuna study in the run folder: the record from which everything else can be rebuilt.

A trial is recorded as stopped from the moment that it begins, and one line replaces that with its
outcome. So the journal is true wherever a crash cuts it.
"""

import hashlib
import json
import os
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from tuner.errors import InputError
from tuner.search.plan import Plan
from tuner.search.point import Point
from tuner.search.record import Trial
from tuner.search.sampling import Proposal, Told, distributions, tell
from tuner.search.space import Params
from tuner_models.base import Choice

STUDY = "search"
# Trials compare only while these settings stay the same.
LASTING = ("objectives", "require", "metrics", "k", "protocol", "seed", "strengths", "evaluations")


class Entry(NamedTuple):
    """A trial of an earlier sitting."""

    trial: Trial
    drawn: Params  # the searched hyperparameters, as the sampler gave them
    spent: float  # the run's seconds when this was written


class Journal:
    """Open it only while holding the run folder's lock."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._plan = plan
        self._models = Choice(*(space.name for space in plan.spaces))
        _mend(path)
        try:
            self._storage = _storage(path)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=STUDY,
                directions=plan.goal.directions,
                sampler=optuna.samplers.RandomSampler(),  # never consulted
                load_if_exists=True,
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged before its end ({error!r}). "
                "Restore it from a copy, or cut it off before the damaged line."
            ) from None
        self._id = self._storage.get_study_id_from_name(STUDY)
        self._check_identity()
        self.baseline, entries = _contents(self._study)
        self.past = sorted(entries, key=lambda entry: entry.spent)

    def begin(self, trial: Trial, proposal: Proposal) -> None:
        """Record a new trial as running."""
        space = proposal.space
        params = {f"{space.name}.{key}": value for key, value in proposal.params.items()}
        marks = {f"{space.name}.{key}": mark for key, mark in space.searched.items()}
        self._study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.RUNNING,
                params={"model": space.name, **params},
                distributions=distributions({"model": self._models, **marks}),
                user_attrs={"trial": asdict(trial), "drawn": proposal.params, "spent": self._now()},
            )
        )

    def begin_again(self, number: int) -> None:
        self._storage.set_trial_state_values(self._key(number), TrialState.RUNNING)

    def finish(self, trial: Trial, told: Told | None) -> None:
        """Record how a trial ended, unless that is done. A stopped one waits to be run again."""
        key = self._key(trial.number)
        if self._storage.get_trial(key).state != TrialState.RUNNING:
            return
        entry = optuna.Trial(self._study, key)
        entry.set_user_attr("spent", self._now())
        entry.set_user_attr("trial", asdict(trial))
        if told:
            tell(self._study, entry, told)
        else:
            state = TrialState.WAITING if trial.status == "stopped" else TrialState.FAIL
            self._storage.set_trial_state_values(key, state)

    def keep_baseline(self, trial: Trial) -> None:
        self._study.set_user_attr("baseline", asdict(trial))

    def _key(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _now(self) -> float:
        return time.time() - self._plan.started

    def _check_identity(self) -> None:
        now = _identity(self._plan)
        if "identity" not in self._study.user_attrs:
            self._study.set_user_attr("identity", now)
        for name, before in self._study.user_attrs["identity"].items():
            if now[name] != before:
                raise InputError(
                    f"{_change(name, before, now[name], self._plan)} since this run began, so new "
                    "trials would not compare with its own. Undo that, or start a new search."
                )


def read(path: Path) -> tuple[Trial | None, list[Trial]]:
    """The baseline and the trials, with all their points. One under way reads as stopped."""
    baseline, entries = _contents(optuna.load_study(study_name=STUDY, storage=_storage(path)))
    return baseline, [entry.trial for entry in entries]


def _contents(study: optuna.Study) -> tuple[Trial | None, list[Entry]]:
    baseline = study.user_attrs.get("baseline")
    stored = [each.user_attrs for each in study.get_trials(deepcopy=False)]
    entries = [Entry(_trial(each["trial"]), each["drawn"], each["spent"]) for each in stored]
    return _trial(baseline) if baseline else None, entries


def _identity(plan: Plan) -> dict[str, Any]:
    """Causes come before their effects: another seed also gives another split."""
    task = plan.task
    identity = {name: getattr(plan.settings, name) for name in LASTING} | {
        "models": {space.name: space.describe() | {"source": None} for space in plan.spaces},
        "data": task.split.fingerprint,
        "groups": hashlib.sha256(task.groups.tobytes()).hexdigest(),
        "tail": hashlib.sha256(task.tail.tobytes()).hexdigest(),
    }
    return json.loads(json.dumps(identity))


def _change(name: str, before: Any, now: Any, plan: Plan) -> str:
    if name in LASTING:
        return f"--{name} has changed from {before} to {now}"
    if name == "models":
        return "The models or their ranges have changed"
    return f"The content of --{name} {getattr(plan.settings, name) or '(none)'} has changed"


def _mend(path: Path) -> None:
    """Optuna would wait 30 s on a dead driver's lock, and append to a half-written line."""
    Path(f"{path}.lock").unlink(missing_ok=True)
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def _storage(path: Path) -> JournalStorage:
    return JournalStorage(JournalFileBackend(str(path)))


def _trial(stored: dict[str, Any]) -> Trial:
    return replace(Trial(**stored), points=tuple(Point(**point) for point in stored["points"]))
