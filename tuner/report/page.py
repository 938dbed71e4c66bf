"""The report as one HTML page that needs no network. Its scripts draw what `payload` holds."""

import math
import shlex
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from tuner.outputs import write_whole
from tuner.report import labels, summary
from tuner.report.selection import PointRef, ReportData
from tuner.results.budget import count
from tuner.results.columns import reranking_cells
from tuner.results.stored import PAGE, StoredRun

HEADLINE = ("ndcg", "aplt", "umad")  # offered as axes even where they were no objective
SCRIPTS = ("common.js", "front.js", "charts.js", "main.js")


def write_page(stored: StoredRun) -> Path:
    """Write report.html in the run's folder."""
    runs = {stored.path.resolve().name: stored}
    return write_whole(stored.path / PAGE, render(runs, report_data(runs)))


def report_data(runs: Mapping[str, StoredRun]) -> ReportData:
    k = next(iter(runs.values())).record["settings"]["k"]
    return ReportData({name: stored.result for name, stored in runs.items()}, k)


def render(runs: Mapping[str, StoredRun], report: ReportData) -> str:
    first = next(iter(runs.values()))
    tables = {
        name: {part: table(report, part) for part in report.parts}
        for name, table in (("front", summary.front_table), ("models", summary.model_table))
    }
    numbers = _numbered(
        report, (line.ref for each in tables.values() for line in each["val"].lines)
    )
    templates = Environment(
        loader=PackageLoader("tuner.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = files("tuner.report") / "assets"
    return templates.get_template("page.html").render(
        report=report,
        data_name=first.record["data"]["name"],
        part_names=labels.PARTS,
        count=count,
        tables=tables,
        numbers=numbers,
        outcomes={part: summary.outcomes(report, part) for part in report.parts},
        influence={name: summary.influence(stored) for name, stored in runs.items()},
        unmeasured=summary.unmeasured(runs.values()),
        failures=summary.failures(report),
        failed=sum(len(result.having("failed")) for result in report.results.values()),
        protocol=summary.protocol(first) | summary.glossary(report),
        notes=summary.reading(first),
        corrections={name: stored.corrections for name, stored in runs.items()},
        searches={name: summary.search(stored) for name, stored in runs.items()},
        ranges={name: summary.ranges(stored) for name, stored in runs.items()},
        payload=payload(runs, report, numbers),
        style=(assets / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *((assets / name).read_text("utf-8") for name in SCRIPTS)],
    )


def payload(
    runs: Mapping[str, StoredRun], report: ReportData, numbers: Mapping[PointRef, int]
) -> dict[str, Any]:
    """All else refers to a point by its number, which is its place in `points`."""
    first = next(iter(runs.values()))
    offered = [*first.record["settings"]["metrics"], *HEADLINE]
    known = {report.title(name) for name in report.metrics}
    extra = {report.title(name): name for name in offered if name in report.measured}
    metrics = report.metrics + [name for title, name in extra.items() if title not in known]
    groups = labels.groups((stored.record for stored in runs.values()), report.measured)
    bands = {key: name for key, name in labels.BANDS.items() if key in report.measured}
    keys = [*metrics, *groups, *bands]
    trials = {key: at for at, key in enumerate(dict.fromkeys((s.run, s.trial) for s in numbers))}

    def numbered(refs: Iterable[PointRef]) -> list[int]:
        return [numbers[ref] for ref in refs]

    return {
        "objectives": report.goal.objectives,
        "parts": {part: labels.PARTS[part] for part in report.parts},
        "keys": keys,
        "metrics": [_metric(name, report) for name in metrics],
        "groups": list(groups.items()),
        "bands": list(bands.items()),
        "constraints": [vars(each) for each in report.goal.constraints],
        "several": report.several,
        "runs": [
            {
                "name": name,
                "label": labels.short(name),
                "folder": _argument(stored.path),
                "colour": report.colour_of_run(name),
                "progress": report.progress.get(name, []),
            }
            for name, stored in runs.items()
        ],
        "trials": [
            {
                "run": list(runs).index(run),
                "number": trial.number,
                "model": trial.model,
                "settings": _spelt(trial.params),
            }
            for run, trial in trials
        ],
        "points": [
            {"trial": trials[ref.run, ref.trial]} | _point(ref, report, keys, metrics)
            for ref in numbers
        ],
        "series": [
            {
                "name": each.name,
                "label": labels.short(each.name),
                "colour": each.colour,
                "minor": each.minor,
                "front": numbered(each.front),
                "lines": [[axes, numbered(line)] for axes, line in each.lines.items()],
            }
            for each in report.series
        ],
        "others": numbered(report.others),
        "listed": numbered(report.listed),
        "baseline": numbers[report.baseline] if report.baseline else None,
        "baselineName": report.baseline_name,
        "compared": [[numbers[ref], name, colour] for ref, name, colour in report.compared],
        "colours": {
            "ink": labels.INK,
            "grey": labels.GREY,
            "pale": labels.PALE,
            "grid": labels.GRID,
        },
    }


def _numbered(report: ReportData, tabled: Iterable[PointRef]) -> dict[PointRef, int]:
    refs = [*tabled, *report.others]
    for each in report.series:
        refs += each.front + [ref for line in each.lines.values() for ref in line]
    return {ref: number for number, ref in enumerate(dict.fromkeys(refs))}


def _metric(name: str, report: ReportData) -> dict[str, str]:
    return {
        "name": name,
        "title": report.title(name),
        "axis": labels.axis_title(name, report.k),
    }


def _point(
    ref: PointRef, report: ReportData, keys: list[str], metrics: list[str]
) -> dict[str, Any]:
    point = ref.point
    used = {"epoch": point.epoch} | reranking_cells(point)
    found: dict[str, Any] = {
        "place": ref.place,
        "used": _spelt({key: value for key, value in used.items() if value}),
    }
    for part in report.parts:
        values = ref.values(part)
        found[part] = [_rounded(values.get(key)) for key in keys]
    if point.facts:
        found["facts"] = _spelt(point.facts)
    if point.bounds:
        kept = (key for key in point.bounds if key.split("_", 2)[2] in metrics)
        found["bounds"] = {key: _rounded(point.bounds[key]) for key in kept}
    goal = report.results[ref.run].goal
    if missed := [str(each) for each in goal.missed(point) if each.measured in point.val]:
        found["misses"] = missed
    return found


def _spelt(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, labels.setting(value)) for key, value in settings.items()]


def _rounded(value: float | None) -> float | None:
    """Six digits keep the page small. JSON has no NaN."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None


def _argument(path: Path) -> str:
    """The folder as a shell needs it, and so that it is not taken for a flag."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
