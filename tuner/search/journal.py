"""The Optuna study in the run folder: the record from which everything else can be rebuilt.

A trial is recorded as stopped from the moment that it begins, and one line replaces that with its
outcome. So the journal is true wherever a crash cuts it.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from tuner.errors import InputError
from tuner.search.budget import count
from tuner.search.point import Point
from tuner.search.record import Trial
from tuner.search.sampling import Proposal, Told, distributions, tell
from tuner.search.space import Params, Space
from tuner_models.base import Choice

if TYPE_CHECKING:
    from tuner.search.plan import Plan
    from tuner.settings import SearchSettings

STUDY = "search"
# Trials compare only while these settings stay the same.
LASTING = ("objectives", "require", "metrics", "k", "protocol", "seed", "strengths", "evaluations")
LONGEST_ROW = 2**20  # bytes, of points.csv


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
        if not path.exists():
            _check_nothing_is_lost(path, 0)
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
            self.baseline, self.past, _ = _contents(self._study)
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path, error) from None
        _check_nothing_is_lost(path, len(self.past))
        self._id = self._storage.get_study_id_from_name(STUDY)
        self._check_identity()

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
        check_same(self._study.user_attrs["identity"], now, self._plan.settings)


def check_same(before: Mapping[str, Any], now: Mapping[str, Any], settings: SearchSettings) -> None:
    """Refuse a run whose identity is not what its journal recorded."""
    for name in before:
        if name in now and now[name] != before[name]:
            raise InputError(
                f"{_change(name, before[name], now[name], settings)} since this run began, and "
                "its trials were measured with the earlier. Undo that, or start a new search."
            )


def contents(path: Path) -> Contents:
    last = _last_trial_in_table(path)  # first, as a running search adds to both
    if not path.is_file():
        _check_nothing_is_lost(path, 0)
        raise InputError(f"There is no {path}. Name the folder that a search or an audit left.")
    try:
        storage, found = _storage(path), Contents(None, [], {})
        if storage.get_all_studies():
            found = _contents(optuna.load_study(study_name=STUDY, storage=storage))
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None
    _check_nothing_is_lost(path, len(found.past), last)
    return found


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged before its end ({error!r}). "
        "Restore it from a copy, or cut it off before the damaged line."
    )


def _check_nothing_is_lost(path: Path, trials: int, last: int | None = None) -> None:
    """The tables are rewritten from the journal, and may be all that is left of a trial."""
    if (last := _last_trial_in_table(path) if last is None else last) >= trials:
        state = f"has {count(trials, 'trial')}" if path.exists() else "is missing"
        raise InputError(
            f"{path} {state}, and points.csv beside it has trial {last}. Restore the journal from "
            "a copy. To go on without the lost trials, first move points.csv and front.csv out of "
            "the folder."
        )


def _last_trial_in_table(journal: Path) -> int:
    with (
        suppress(OSError, ValueError, IndexError),
        journal.with_name("points.csv").open("rb") as file,
    ):
        file.seek(max(0, file.seek(0, os.SEEK_END) - LONGEST_ROW))
        return int(file.read().splitlines()[-1].partition(b",")[0])
    return -1


def _contents(study: optuna.Study) -> Contents:
    baseline = study.user_attrs.get("baseline")
    trials = study.get_trials(deepcopy=False)
    stored = [each.user_attrs for each in trials]
    for each in trials:
        own = each.user_attrs["trial"]
        if own["number"] != each.number or (
            each.state.is_finished() and own["status"] == "stopped"
        ):
            raise ValueError(f"a line of trial {each.number} is missing")
    if (stored or baseline) and "identity" not in study.user_attrs:
        raise ValueError("line 2 is missing")
    past = [Entry(_trial(each["trial"]), each["drawn"], each["spent"]) for each in stored]
    past.sort(key=lambda entry: entry.spent)
    identity = study.user_attrs.get("identity", {})
    return Contents(_trial(baseline) if baseline else None, past, identity)


def lasting(settings: SearchSettings, spaces: Iterable[Space]) -> dict[str, Any]:
    """The part of a run's identity that its settings.json gives."""
    found = {name: getattr(settings, name) for name in (*LASTING, "rules")}
    found["models"] = {space.name: space.describe() | {"source": None} for space in spaces}
    return json.loads(json.dumps(found))


def _identity(plan: Plan) -> dict[str, Any]:
    """Causes come before their effects: another seed also gives another split."""
    data = {"data": plan.task.split.fingerprint, **plan.task.digests}
    return lasting(plan.settings, plan.spaces) | data


def _change(name: str, before: Any, now: Any, settings: SearchSettings) -> str:
    if name in (*LASTING, "rules"):
        return f"--{name} has changed from {before} to {now}"
    if name == "models":
        return "The models or their ranges have changed"
    return f"The content of --{name} {getattr(settings, name) or '(none)'} has changed"


def _mend(path: Path) -> None:
    """Optuna would append to a half-written line."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


class _NoLock:
    """The folder's lock admits one writer. Optuna's needs symlinks, which exFAT and SMB lack."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class _File(JournalFileBackend):
    """Numbers its lines, since Optuna would replay a journal that lacks one without complaint."""

    def __init__(self, path: Path) -> None:
        lock: Any = _NoLock()
        super().__init__(str(path), lock)
        self._lines, self._begun, self._torn = 0, 0, False

    def read_logs(self, log_number_from: int) -> Generator[dict[str, Any], None, None]:
        for number, log in enumerate(super().read_logs(log_number_from), log_number_from + 1):
            self._lines, self._begun = number, self._begun + ("distributions" in log)
            # Journals before format 3 have no numbers.
            if log.get("line", number) != number or log.get("trial_id", -1) >= self._begun:
                raise ValueError(f"a line is missing before line {number}")
            yield log

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        if not self._torn:  # or the torn line of a failed write would be buried in the middle
            self._torn = True
            super().append_logs([log | {"line": n} for n, log in enumerate(logs, self._lines + 1)])
            self._lines, self._torn = self._lines + len(logs), False


def _storage(path: Path) -> JournalStorage:
    return JournalStorage(_File(path))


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
