"""A run as its folder holds it. Reading one needs neither its data, nor Ray, nor MLflow."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tuner.errors import InputError
from tuner.plugins import declare_metrics
from tuner.report.importance import Importance, importances
from tuner.search.goal import Goal
from tuner.search.record import Result
from tuner.search.space import Space
from tuner.settings import SearchSettings, resolve

FORMAT = 2
JOURNAL, PAGE = "study.journal", "report.html"


@dataclass(frozen=True)
class Stored:
    path: Path
    record: dict[str, Any]  # the content of settings.json
    result: Result

    @cached_property
    def settings(self) -> SearchSettings:
        return resolve(SearchSettings, self.record["settings"], {})

    @cached_property
    def spaces(self) -> list[Space]:
        return [Space.restore(each) for each in self.record["models"].values()]

    @cached_property
    def importances(self) -> list[Importance]:
        return importances(self.result, self.spaces)


def open_run(path: Path) -> Stored:
    from tuner.search import journal

    record = read_settings(path)
    try:
        settings = record["settings"]
        result = Result(Goal.parse(settings["objectives"], settings["require"], settings["k"]))
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    baseline, entries, identity = journal.contents(path / JOURNAL)
    record["data"] |= {name: identity.get(name) for name in ("groups", "tail")}  # their digests
    if baseline:
        result = result.with_baseline(baseline)
    for trial, _, spent in entries:
        if trial.status != "stopped":
            result = result.with_finished(trial, spent)
    stopped = [entry.trial for entry in entries if entry.trial.status == "stopped"]
    return Stored(path, record, result.with_stopped(stopped))


def read_settings(path: Path) -> dict[str, Any]:
    """The content of a run's settings.json, in today's format."""
    file = path / "settings.json"
    try:
        record = json.loads(file.read_bytes())
        if record["format"] == 1:
            record["settings"] |= {"halving": False, "flat": True}
            record["format"] = 2
        if record["format"] == FORMAT:
            declare_metrics(record)
            return record
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. Name the folder that a search or an audit left."
        ) from None
    except (AttributeError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{file} has format {record['format']}, and this version of tuner reads up to {FORMAT}. "
        "Use the version that wrote it, or start a new search."
    )


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path / 'settings.json'} is not as a search wrote it ({error!r}). "
        "Restore it, or name another run folder."
    )
