"""`tuner report`: draws one run again, or several side by side, from their folders alone."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.data.options import DataOptions
from tuner.errors import InputError
from tuner.outputs import is_free, write_whole
from tuner.results.stored import PAGE, StoredRun, masks_validation, open_run, read_settings
from tuner.settings import ReportSettings

Drawings = Mapping[str, Callable[[StoredRun], list[Path]]]  # by the command that made a run
MOST_RUNS = 10
COMPARISON = Path("comparison")
SIGNATURE = b'<meta name="generator" content="tuner report">'


def report(settings: ReportSettings, say: Callable[[str], None], drawings: Drawings) -> list[Path]:
    """Write the page, then the files for papers, and list them in that order."""
    own = settings.run[0] if len(settings.run) == 1 else None
    out = settings.out or own or COMPARISON
    in_place = own is not None and out.resolve() == own.resolve()
    if not in_place:
        _check_free(out)
    runs = open_comparable(settings.run)
    for name, stored in runs.items():
        for line in stored.corrections:
            say(f"{name}: {line}")
    try:
        written = _write(runs, out)
        return written + _redraw(next(iter(runs.values())), drawings) if in_place else written
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {out}: {error.strerror}. Name another folder with --out."
        ) from None


def open_comparable(folders: Sequence[Path]) -> dict[str, StoredRun]:
    """By name. They must share their data and rules of evaluation, and the first's objectives."""
    paths = _named(folders)
    # Settings alone answer at once; only the journals know the groups and the tail.
    _check_alike({path: read_settings(path) for path in paths.values()})
    runs = {name: open_run(path) for name, path in paths.items()}
    _check_alike({stored.path: stored.record for stored in runs.values()})
    _check_measured(list(runs.values()))
    return runs


def _write(runs: Mapping[str, StoredRun], out: Path) -> list[Path]:
    from tuner.report import page, paper

    report = page.report_data(runs)
    out.mkdir(parents=True, exist_ok=True)
    written = [write_whole(out / PAGE, page.render(runs, report))]
    drawn = dict(paper.paper_files(runs, report))
    if drawn:
        (out / "paper").mkdir(exist_ok=True)
    for name in paper.FILES:
        if name in drawn:
            written.append(write_whole(out / "paper" / name, drawn[name]))
        else:  # or one left by an earlier report would pass for part of this one
            (out / "paper" / name).unlink(missing_ok=True)
    return written


def _redraw(stored: StoredRun, drawings: Drawings) -> list[Path]:
    """The pictures that the search itself left in its folder."""
    from tuner.report import plots, thesis

    folder, record = stored.path, stored.record
    if not any(stored.result.rows()):
        return []
    picture = plots.front_png(stored.result, record["data"]["name"], record["settings"]["k"])
    written = [write_whole(folder / "front.png", picture)]
    draw = drawings.get(record["command"])
    return [*written, *thesis.plot_lambda(stored), *(draw(stored) if draw else ())]


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Each run by its folder's name, or by as much of its path as tells it from the others."""
    if len(paths) > MOST_RUNS:
        raise InputError(
            f"{len(paths)} runs were given, and a report compares at most {MOST_RUNS}. Name fewer."
        )
    full = [path.resolve() for path in paths]
    for at, path in enumerate(full):
        if path in full[:at]:
            raise InputError(f"{paths[at]} is given twice. Name each run once.")
    names = [path.name for path in full]
    if len(set(names)) < len(names):
        names = [os.path.relpath(path, os.path.commonpath(full)) for path in full]
    return dict(zip(names, paths, strict=True))


def _check_free(out: Path) -> None:
    page = out / PAGE
    if is_free(out):
        return
    if (out / "settings.json").exists() or not (page.is_file() and SIGNATURE in page.read_bytes()):
        raise InputError(
            f"{out} holds something other than an earlier report, and that is never overwritten. "
            "Name a new folder with --out."
        )


def _check_alike(records: Mapping[Path, Mapping[str, Any]]) -> None:
    (first, ours), *others = records.items()
    for path, theirs in others:
        if difference := _difference(ours, theirs):
            raise InputError(
                f"{first} and {path} differ in {difference}. Runs compare only on the same data, "
                "protocol and --k: report them one at a time, or search again with the same flags."
            )


def _difference(*records: Mapping[str, Any]) -> str:
    def both(section: str, key: str) -> str:
        one, other = (record[section].get(key) for record in records)
        return f"{one} against {other}" if one != other else ""

    if prints := both("data", "fingerprint"):
        flags = (name for name in DataOptions.model_fields if name != "data")
        causes = [both("data", "name"), f"fingerprint {prints}"]
        causes += [
            f"--{n.replace('_', '-')} {text}" for n in flags if (text := both("settings", n))
        ]
        return f"their data ({'; '.join(filter(None, causes))})"
    for name in "protocol", "k":
        if text := both("settings", name):
            return f"--{name} ({text})"
    if len({masks_validation(each) for each in records}) > 1:
        return "--mask-validation"
    known = (
        n for n in ("groups", "item_groups", "tail") if all(each["data"].get(n) for each in records)
    )
    return next(
        (f"the content of --{name.replace('_', '-')}" for name in known if both("data", name)), ""
    )


def _check_measured(runs: Sequence[StoredRun]) -> None:
    first, *others = runs
    for stored in others:
        for name in first.result.goal.objectives:
            values = (row.point.val.get(name, math.nan) for row in stored.result.rows())
            if not all(map(math.isfinite, values)):
                raise InputError(
                    f"{stored.path} has points with no {name}, and runs are compared on the "
                    f"objectives of the first, {first.path}. Name another run first, or report "
                    "them one at a time."
                )
