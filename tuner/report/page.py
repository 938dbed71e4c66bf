"""The report as one HTML page that needs no network. Its scripts draw what `payload` holds."""

import math
import shlex
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from tuner.outputs import write_whole
from tuner.report import constraints, labels, summary
from tuner.report.selection import PointRef, ReportData
from tuner.report.values import given_systems, is_given
from tuner.report.verdict import NO_GAP, Verdicts, refit_note
from tuner.results.budget import count
from tuner.results.columns import reranking_cells
from tuner.results.goal import BEST
from tuner.results.point import BASELINE, Row
from tuner.results.stored import PAGE, StoredRun, masks_validation
from tuner_metrics import parse_metric

HEADLINE = ("ndcg", "aplt", "umad")  # offered as axes even where they were no objective
SCRIPTS = ("common.js", "front.js", "charts.js", "card.js", "finder.js", "main.js")


def write_page(stored: StoredRun) -> Path:
    """Write report.html in the run's folder."""
    runs = {stored.path.resolve().name: stored}
    return write_whole(stored.path / PAGE, render(runs, report_data(runs)))


def report_data(runs: Mapping[str, StoredRun]) -> ReportData:
    record = next(iter(runs.values())).record
    results = {name: stored.result for name, stored in runs.items()}
    return ReportData(results, record["settings"]["k"], masks_validation(record))


def render(runs: Mapping[str, StoredRun], report: ReportData) -> str:
    first = next(iter(runs.values()))
    tables = {
        name: {part: table(report, part) for part in report.parts}
        for name, table in (("front", summary.front_table), ("models", summary.model_table))
    }
    groups = labels.groups((stored.record for stored in runs.values()), report.measured)
    verdicts = {
        run: Verdicts(r, report.k, groups, report.masked) for run, r in report.results.items()
    }
    numbers = _numbered(
        report, (line.ref for each in tables.values() for line in each["val"].lines), verdicts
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
        spelt=lambda goal: constraints.all_spelt(goal, report.k),
        no_gap=NO_GAP,
        paired=any(map(given_systems, report.results.values())),
        refit_note=refit_note(report.quoted),
        held={run: [verdicts[run].held(x) for x in r.front] for run, r in report.results.items()},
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
        payload=payload(runs, report, numbers, groups, verdicts),
        style=(assets / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *((assets / name).read_text("utf-8") for name in SCRIPTS)],
    )


def payload(
    runs: Mapping[str, StoredRun],
    report: ReportData,
    numbers: Mapping[PointRef, int],
    groups: Mapping[str, str],
    verdicts: Mapping[str, Verdicts],
) -> dict[str, Any]:
    """All else refers to a point by its number, which is its place in `points`."""
    first = next(iter(runs.values()))
    offered = [*first.record["settings"]["metrics"], *HEADLINE]
    known = {report.title(name) for name in report.metrics}
    extra = {report.title(name): name for name in offered if name in report.measured}
    metrics = report.metrics + [name for title, name in extra.items() if title not in known]
    background = set(report.others) - set(report.listed)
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
        "itemGroups": [
            [labels.short(name), share] for name, share in first.record.get("item_groups", ())
        ],
        "accuracy": report.goal.accuracy,
        "limits": {
            part: [
                [limit.key, _rounded(limit.value), constraints.spelt(limit.constraint, report.k)]
                for limit in report.limits(part)
            ]
            for part in report.parts
        },
        "several": report.several,
        "runs": [
            {
                "name": name,
                "label": labels.short(name),
                "folder": _argument(stored.path),
                "colour": report.colour_of_run(name),
                "progress": report.progress.get(name, []),
                "front": numbered(report.fronts[name]),
                "references": [
                    ["most accurate" if key == BEST else key, numbers[PointRef.of(name, row)]]
                    for key, row in verdicts[name].references.items()
                ],
            }
            for name, stored in runs.items()
        ],
        "trials": [
            {
                "run": list(runs).index(run),
                "number": trial.number,
                "model": trial.model,
                "settings": _spelt(trial.params),
                "given": is_given(trial),
                "exportable": not is_given(trial),
            }
            for run, trial in trials
        ],
        "points": [
            {"trial": trials[ref.run, ref.trial]}
            | _point(ref, report, keys, [*metrics, *groups])
            | ({} if ref in background else _words(ref, report, verdicts[ref.run]))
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
        "baselines": [[numbers[ref], name] for ref, name in report.baselines.items()],
        "compared": [[numbers[ref], name, colour] for ref, name, colour in report.compared],
        "colours": {
            "ink": labels.INK,
            "grey": labels.GREY,
            "pale": labels.PALE,
            "grid": labels.GRID,
            "rose": labels.ROSE,
        },
    }


def _numbered(
    report: ReportData, tabled: Iterable[PointRef], verdicts: Mapping[str, Verdicts]
) -> dict[PointRef, int]:
    refs = [*tabled, *report.others]
    for run, own in verdicts.items():
        refs += [PointRef.of(run, row) for row in own.references.values()]
    for each in report.series:
        refs += each.front + [ref for line in each.lines.values() for ref in line]
    return {ref: number for number, ref in enumerate(dict.fromkeys(refs))}


def _metric(name: str, report: ReportData) -> dict[str, Any]:
    return {
        "name": name,
        "title": report.title(name),
        "axis": labels.axis_title(name, report.k),
        "sign": parse_metric(name).sign,
    }


def _point(
    ref: PointRef, report: ReportData, keys: list[str], bounded: list[str]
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
    if facts := point.facts | point.weighting:
        found["facts"] = _spelt(facts)
    if bounds := _bounds(ref, report.parts, bounded, report.results[ref.run].systems):
        found["bounds"] = bounds
    if point.exposure:
        found["exposure"] = point.exposure
    if missed := report.missed(ref):
        found["misses"] = [constraints.spelt(each, report.k) for each in missed]
    return found


def _bounds(
    ref: PointRef, parts: list[str], keys: list[str], systems: Iterable[Row]
) -> dict[str, list[float | None]]:
    """The ends of each interval, under a name such as test_ndcg or test_ndcg_vs_today."""
    paired = [f"{key}_vs_{system.trial.model}" for system in systems for key in keys]
    return {
        f"{part}_{key}": list(map(_rounded, ends))
        for part, key in product(parts if ref.point.bounds else (), [*keys, *paired])
        if (ends := ref.interval(part, key))
    }


def _words(ref: PointRef, report: ReportData, verdicts: Verdicts) -> dict[str, Any]:
    row = ref.row
    words: dict[str, Any] = {"groups": {x: verdicts.on_groups(row, x) for x in report.parts}}
    if ref.trial.number > BASELINE and (said := verdicts.on_test(row)):
        words |= {"held": verdicts.held(row), "onTest": said}
    return words


def _spelt(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, labels.setting(value)) for key, value in settings.items()]


def _rounded(value: float | None) -> float | None:
    """Six digits keep the page small. JSON has no NaN."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None


def _argument(path: Path) -> str:
    """The folder as a shell needs it, and so that it is not taken for a flag."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
