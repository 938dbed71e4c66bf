"""A run as its folder holds it. Reading one needs neither its data, nor Ray, nor MLflow."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tuner.errors import InputError
from tuner.plugins import declare_metrics
from tuner.results.corrections import predated
from tuner.results.goal import Goal
from tuner.results.importance import Importance, importances
from tuner.results.result import Result
from tuner.results.space import Space
from tuner.settings import SearchSettings, resolve

FORMAT = 3
JOURNAL, PAGE = "study.journal", "report.html"
DIGESTS = (
    "groups",
    "item_groups",
    "tail",
    "baseline",
)  # of the files that a run reads beside its data
# Every format has these settings. A missing one would be read as its default.
_ALWAYS_SET = {
    *("data", "split", "seed", "columns", "groups", "tail", "k", "protocol", "rules"),
    *("mask_validation", "confidence"),
    *("objectives", "require", "metrics", "sampler", "strengths", "evaluations"),
}


class _Data(BaseModel):
    name: str
    fingerprint: str
    users: int
    items: int
    train_pairs: int
    notes: list[str] = []


class _Budget(BaseModel):
    trials: int | None
    seconds: float | None
    fair: bool


class _Record(BaseModel, strict=True):
    """What settings.json must hold."""

    key: str
    command: str
    settings: dict[str, Any]
    data: _Data
    models: dict[str, dict[str, Any]]
    rerankers: dict[str, dict[str, Any]] = Field(min_length=1)
    weighting: dict[str, dict[str, Any]] = Field(min_length=1, max_length=1)
    plugins: dict[str, str]
    budget: _Budget
    versions: dict[str, str]


@dataclass(frozen=True)
class StoredRun:
    path: Path
    record: dict[str, Any]  # the content of settings.json
    result: Result

    @cached_property
    def settings(self) -> SearchSettings:
        return resolve(SearchSettings, self.record["settings"], {})

    @property
    def corrections(self) -> list[str]:
        return predated(self.record, self.result.goal)

    @cached_property
    def importances(self) -> list[Importance]:
        return importances(self.result, spaces_of(self.record))


def spaces_of(record: dict[str, Any], key: str = "models") -> list[Space]:
    return [Space.restore(each) for each in record[key].values()]


def masks_validation(record: Mapping[str, Any]) -> bool:
    """Before format 3, the settings say it."""
    return bool(record["data"].get("mask_validation", record["settings"]["mask_validation"]))


def open_run(path: Path) -> StoredRun:
    from tuner.results import journal

    record = read_settings(path)
    settings = resolve(SearchSettings, record["settings"], {})
    result = Result(Goal.of(settings), rules=settings.rules)
    baselines, entries, identity, refits = journal.contents(path / JOURNAL)
    journal.check_same(
        identity,
        journal.lasting(settings, spaces_of(record), spaces_of(record, "rerankers")),
        settings,
    )
    record["data"] |= {name: identity.get(name) for name in DIGESTS}
    if baselines:
        result = result.with_baselines(baselines)
    for trial, _, spent in entries:
        if trial.status != "stopped":
            result = result.with_finished(trial, spent)
    stopped = [entry.trial for entry in entries if entry.trial.status == "stopped"]
    return StoredRun(path, record, result.with_stopped(stopped).with_refits(refits))


def read_settings(path: Path) -> dict[str, Any]:
    """The content of a run's settings.json, in today's format."""
    file = path / "settings.json"
    try:
        record = json.loads(file.read_bytes())
        if record["format"] == 1:
            record["settings"] |= {"halving": False, "flat": True}
            record["format"] = 2
        if record["format"] == 2:
            masked = record["settings"]["protocol"] != "audit"
            record["settings"] |= {"rules": 1, "mask_validation": masked}
            record["settings"] |= {"confidence": 0.5, "refit": False, "blend": False}
            (bonus,) = Space.of_rerankers(["bonus"], record["settings"]["flat"])
            record |= {"format": 3, "plugins": {}, "rerankers": {"bonus": bonus.describe()}}
            record["weighting"] = {"weighting": Space.of_weighting(searched=False).describe()}
        if record["format"] == FORMAT:
            _check(record)
            return record
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. Name the folder that a search or an audit left."
        ) from None
    except (AttributeError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None
    raise InputError(
        f"{file} has format {record['format']}, and this version of tuner reads up to {FORMAT}. "
        "Use the version that wrote it, or start a new search."
    )


def _check(record: dict[str, Any]) -> None:
    _Record.model_validate(record)
    declare_metrics(record)
    for name in _ALWAYS_SET - record["settings"].keys():
        raise KeyError(name)
    resolve(SearchSettings, record["settings"], {})
    spaces_of(record), spaces_of(record, "rerankers"), spaces_of(record, "weighting")


def _damaged(path: Path, error: Exception) -> InputError:
    reason = repr(error)
    if isinstance(error, ValidationError):
        reason = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    return InputError(
        f"{path / 'settings.json'} is not as a search wrote it ({reason}). "
        "Restore it, or name another run folder."
    )
