"""`fit`, `evaluate`, `compare` and `refresh`. Keywords are the commands' flags."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.api.child import call
from tuner.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tuner.export.recommender import Recommender


def fit(data: Any, model: str, *, quiet: bool = False, **settings: Any) -> dict[str, Any]:
    """Train and evaluate one configuration. Returns what `tuner fit --json` prints."""
    return _once("fit", settings | {"data": data, "model": model}, quiet)


def evaluate(data: Any, recs: Any, *, quiet: bool = False, **settings: Any) -> dict[str, Any]:
    """Score lists, given as a path or a frame. Returns what `tuner evaluate --json` prints."""
    return _once("evaluate", settings | {"data": data, "recs": recs}, quiet)


def compare(*runs: str | os.PathLike[str], quiet: bool = False, **settings: Any) -> pd.DataFrame:
    """A row for each model and metric. `attrs["against"]` names what differences are from."""
    found = call("compare", settings | {"run": runs}, quiet, "pandas")
    import pandas as pd

    frame = pd.DataFrame(found.pop("rows"))
    frame.attrs = found
    return frame


def refresh(
    export: str | os.PathLike[str],
    data: Any,
    out: str | Path,
    *,
    quiet: bool = False,
    **settings: Any,
) -> Recommender:
    """Fit an export's point on new data, and load it. `about["refreshed"]` has what changed."""

    from tuner.api import inputs
    from tuner.export.format import read_about

    run = read_about(Path(export).expanduser())["settings"] or {}
    given = settings | {"export": export, "out": out}
    with tempfile.TemporaryDirectory() as folder:
        given |= inputs.saved_like(run, data, given.pop("columns", None), Path(folder))
        return loaded(out, call_with_frames("refresh", given, quiet, Path(folder)), quiet)


def loaded(folder: str | Path, about: Mapping[str, Any], quiet: bool) -> Recommender:
    """A new export. Its warnings are raised if they were not printed."""
    from tuner.export.recommender import load

    for warning in about["warnings"] if quiet else ():
        warnings.warn(warning, stacklevel=3)
    return load(folder)


def call_with_frames(
    command: str, settings: dict[str, Any], quiet: bool, folder: Path, needed_next: str = "json"
) -> dict[str, Any]:
    """Inputs that are in memory are saved in `folder`, and removed again if they are refused."""
    from tuner.api import inputs

    created = []

    def saved(table: pd.DataFrame, name: str) -> Path:
        path, new = inputs.save(table, name, folder)
        created.extend([path] * new)
        return path

    def lists(given: Any) -> Any:
        return saved(given.rename(columns=str), "lists") if hasattr(given, "columns") else given

    try:
        for name, table in inputs.frames_of(settings).items():
            settings[name] = saved(table, name)
        if command == "evaluate":
            settings["recs"] = lists(settings["recs"])
        if isinstance(systems := settings.get("baseline"), Mapping):
            settings["baseline"] = {name: lists(each) for name, each in systems.items()}
        return call(command, settings, quiet, needed_next)
    except InputError:
        for path in created:
            path.unlink()
        raise


def _once(command: str, settings: dict[str, Any], quiet: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return call_with_frames(command, settings, quiet, Path(folder))
