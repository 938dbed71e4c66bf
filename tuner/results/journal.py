"""Reading the Optuna study in a run folder, from which everything else can be rebuilt."""

import json
import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from tuner.errors import InputError
from tuner.results.budget import count
from tuner.results.point import PLAIN, Params, Point, Trial
from tuner.results.result import Refits
from tuner.results.space import Space
from tuner.settings import SearchSettings

STUDY = "search"
# Trials compare only while these settings stay the same.
LASTING = (
    *("objectives", "require", "metrics", "k", "protocol", "seed", "strengths", "evaluations"),
    *("rules", "mask_validation", "confidence"),
)
LONGEST_ROW = 2**20  # bytes, of points.csv


class Entry(NamedTuple):
    """A trial of an earlier run of the command."""

    trial: Trial
    drawn: Params  # the searched hyperparameters, as the sampler gave them
    spent: float  # the run's seconds when this was written


class Contents(NamedTuple):
    baselines: list[Trial]  # tuner's own, then other systems; none until all are measured
    past: list[Entry]  # in the order in which they ended
    identity: dict[str, Any]
    refits: Refits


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
        check_nothing_is_lost(path, 0)
        raise InputError(f"There is no {path}. Name the folder that a search or an audit left.")
    try:
        storage, found = open_storage(path), Contents([], [], {}, {})
        if storage.get_all_studies():
            found = contents_of(optuna.load_study(study_name=STUDY, storage=storage))
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    check_nothing_is_lost(path, len(found.past), last)
    return found


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged before its end ({error!r}). "
        "Restore it from a copy, or cut it off before the damaged line."
    )


def check_nothing_is_lost(path: Path, trials: int, last: int | None = None) -> None:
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


def contents_of(study: optuna.Study) -> Contents:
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
    baselines = [baseline, *study.user_attrs.get("systems", ())] if baseline else []
    return Contents(
        list(map(_trial, baselines)), past, identity, study.user_attrs.get("refits", {})
    )


def lasting(
    settings: SearchSettings, models: Iterable[Space], rerankers: Iterable[Space]
) -> dict[str, Any]:
    """The part of a run's identity that its settings.json gives."""
    found = {name: getattr(settings, name) for name in LASTING}
    for key, spaces in ("models", models), ("rerankers", rerankers):
        found[key] = {space.name: space.describe() | {"source": None} for space in spaces}
    return json.loads(json.dumps(found))


def _change(name: str, before: Any, now: Any, settings: SearchSettings) -> str:
    if name in LASTING:
        return f"--{name.replace('_', '-')} has changed from {before} to {now}"
    if name in ("models", "rerankers"):
        return f"The {name} or their ranges have changed"
    if name == "baseline":
        return "The lists of --baseline have changed"
    flag = name.replace("_", "-")
    return f"The content of --{flag} {getattr(settings, name) or '(none)'} has changed"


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


def open_storage(path: Path) -> JournalStorage:
    return JournalStorage(_File(path))


def _trial(stored: dict[str, Any]) -> Trial:
    points, estimates = map(_point, stored["points"]), stored.get("estimates", ())
    return replace(Trial(**stored), points=tuple(points), estimates=tuple(estimates))


def _point(stored: dict[str, Any]) -> Point:
    if "reranker" in stored:
        return Point(**stored)
    # Before format 3, the bonus was the only re-ranker. In format 1 it was flat.
    strength, by_group = stored["strength"], stored.get("group_strengths", [])
    settings = {"strength": strength, "strength_group": by_group, "flat": stored.get("flat", True)}
    kept = {
        key: stored[key] for key in ("epoch", "val", "test", "facts", "bounds") if key in stored
    }
    return Point(**kept, reranker="bonus" if strength or by_group else PLAIN, reranking=settings)
