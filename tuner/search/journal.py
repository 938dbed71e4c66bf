"""The Optuna study in the run folder: the record from which everything else can be rebuilt.

A trial is recorded as stopped from the moment that it begins, and one line replaces that with its
outcome. So the journal is true wherever a crash cuts it.
"""

from __future__ import annotations

import json
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from tuner.errors import InputError
from tuner.search.point import Point
from tuner.search.record import Trial
from tuner.search.sampling import Proposal, Told, distributions, tell
from tuner.search.space import Params
from tuner_models.base import Choice

if TYPE_CHECKING:
    from tuner.search.plan import Plan

STUDY = "search"
# Trials compare only while these settings stay the same.
LASTING = ("objectives", "require", "metrics", "k", "protocol", "seed", "strengths", "evaluations")


class Entry(NamedTuple):
    """A trial of an earlier sitting."""

    trial: Trial
    drawn: Params  # the searched hyperparameters, as the sampler gave them
    spent: float  # the run's seconds when this was written


class Contents(NamedTuple):
    baseline: Trial | None
    past: list[Entry]  # in the order in which they ended
    identity: dict[str, Any]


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
            raise _damaged(path, error) from None
        self._id = self._storage.get_study_id_from_name(STUDY)
        self._check_identity()
        self.baseline, self.past, _ = _contents(self._study)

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
                user_attrs={"trial": _plain(trial), "drawn": proposal.params, "spent": self._now()},
            )
        )

    def begin_again(self, number: int) -> None:
        self._storage.set_trial_state_values(self._key(number), TrialState.RUNNING)

    def finish(self, trial: Trial, told: Told | None) -> float:
        """Record how a trial ended, unless that is done, and give the run's seconds at that time.

        A stopped one waits to be run again.
        """
        key, spent = self._key(trial.number), self._now()
        if (stored := self._storage.get_trial(key)).state != TrialState.RUNNING:
            return stored.user_attrs["spent"]
        entry = optuna.Trial(self._study, key)
        if stored.user_attrs["trial"]["status"] == "stopped":
            entry.set_user_attr("spent", spent)
            self._storage.set_trial_user_attr(key, "trial", _plain(trial))
            # Optuna reads back what it wrote, and would keep and copy a second set of the points.
            self._storage.get_trial(key).user_attrs["trial"]["points"] = []
        else:  # a crash came between that line and the next
            spent = stored.user_attrs["spent"]
        if told:
            tell(self._study, entry, told)
        else:
            state = TrialState.WAITING if trial.status == "stopped" else TrialState.FAIL
            self._storage.set_trial_state_values(key, state)
        return spent

    def keep_baseline(self, trial: Trial) -> None:
        self._study.set_user_attr("baseline", _plain(trial))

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


def contents(path: Path) -> Contents:
    if not path.is_file():
        raise InputError(f"There is no {path}. Name the folder that a search or an audit left.")
    try:
        storage = _storage(path)
        if not storage.get_all_studies():
            return Contents(None, [], {})
        return _contents(optuna.load_study(study_name=STUDY, storage=storage))
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged before its end ({error!r}). "
        "Restore it from a copy, or cut it off before the damaged line."
    )


def _contents(study: optuna.Study) -> Contents:
    baseline = study.user_attrs.get("baseline")
    stored = [each.user_attrs for each in study.get_trials(deepcopy=False)]
    past = [Entry(_trial(each["trial"]), each["drawn"], each["spent"]) for each in stored]
    past.sort(key=lambda entry: entry.spent)
    identity = study.user_attrs.get("identity", {})
    return Contents(_trial(baseline) if baseline else None, past, identity)


def _identity(plan: Plan) -> dict[str, Any]:
    """Causes come before their effects: another seed also gives another split."""
    task = plan.task
    identity = {name: getattr(plan.settings, name) for name in LASTING} | {
        "models": {space.name: space.describe() | {"source": None} for space in plan.spaces},
        "data": task.split.fingerprint,
        **task.digests,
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


class _File(JournalFileBackend):
    """Writes nothing after a failed write, which would bury its torn line in the middle."""

    _torn = False

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        if not self._torn:
            self._torn = True
            super().append_logs(logs)
            self._torn = False


def _storage(path: Path) -> JournalStorage:
    return JournalStorage(_File(str(path)))


def _plain(trial: Trial) -> dict[str, Any]:
    """Not `asdict`, whose deep copy of every number costs more than the writing."""
    return vars(trial) | {"points": [vars(point) for point in trial.points]}


def _trial(stored: dict[str, Any]) -> Trial:
    format_1 = {"flat": True}  # whose points say neither this nor any strengths by group
    points = (
        Point(**format_1 | each | {"group_strengths": tuple(each.get("group_strengths", ()))})
        for each in stored["points"]
    )
    return replace(Trial(**stored), points=tuple(points))
