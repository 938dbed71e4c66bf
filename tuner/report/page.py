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
from tuner.report.scene import Scene, Spot
from tuner.search.budget import count
from tuner.search.stored import PAGE, Stored

HEADLINE = ("ndcg", "aplt", "umad")  # offered as axes even where they were no objective
SCRIPTS = ("common.js", "front.js", "charts.js", "main.js")


def write_page(stored: Stored) -> Path:
    """Write report.html in the run's folder."""
    runs = {stored.path.resolve().name: stored}
    return write_whole(stored.path / PAGE, render(runs, scene_of(runs)))


def scene_of(runs: Mapping[str, Stored]) -> Scene:
    k = next(iter(runs.values())).record["settings"]["k"]
    return Scene({name: stored.result for name, stored in runs.items()}, k)


def render(runs: Mapping[str, Stored], scene: Scene) -> str:
    first = next(iter(runs.values()))
    tables = {
        name: {part: table(scene, part) for part in scene.parts}
        for name, table in (("front", summary.front_table), ("models", summary.model_table))
    }
    numbers = _numbered(
        scene, (line.spot for each in tables.values() for line in each["val"].lines)
    )
    templates = Environment(
        loader=PackageLoader("tuner.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = files("tuner.report") / "assets"
    return templates.get_template("page.html").render(
        scene=scene,
        data_name=first.record["data"]["name"],
        part_names=labels.PARTS,
        count=count,
        tables=tables,
        numbers=numbers,
        outcomes={part: summary.outcomes(scene, part) for part in scene.parts},
        influence={name: summary.influence(stored) for name, stored in runs.items()},
        unmeasured=summary.unmeasured(runs.values()),
        failures=summary.failures(scene),
        failed=sum(len(result.having("failed")) for result in scene.results.values()),
        protocol=summary.protocol(first) | summary.glossary(scene),
        notes=summary.reading(first),
        corrections={name: stored.corrections for name, stored in runs.items()},
        searches={name: summary.search(stored) for name, stored in runs.items()},
        ranges={name: summary.ranges(stored) for name, stored in runs.items()},
        payload=payload(runs, scene, numbers),
        style=(assets / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *((assets / name).read_text("utf-8") for name in SCRIPTS)],
    )


def payload(
    runs: Mapping[str, Stored], scene: Scene, numbers: Mapping[Spot, int]
) -> dict[str, Any]:
    """All else refers to a point by its number, which is its place in `points`."""
    first = next(iter(runs.values()))
    offered = [*first.record["settings"]["metrics"], *HEADLINE]
    known = {scene.title(name) for name in scene.metrics}
    extra = {scene.title(name): name for name in offered if name in scene.measured}
    metrics = scene.metrics + [name for title, name in extra.items() if title not in known]
    groups = labels.groups((stored.record for stored in runs.values()), scene.measured)
    bands = {key: name for key, name in labels.BANDS.items() if key in scene.measured}
    keys = [*metrics, *groups, *bands]
    trials = {key: at for at, key in enumerate(dict.fromkeys((s.run, s.trial) for s in numbers))}

    def numbered(spots: Iterable[Spot]) -> list[int]:
        return [numbers[spot] for spot in spots]

    return {
        "objectives": scene.goal.objectives,
        "parts": {part: labels.PARTS[part] for part in scene.parts},
        "keys": keys,
        "metrics": [_metric(name, scene) for name in metrics],
        "groups": list(groups.items()),
        "bands": list(bands.items()),
        "constraints": [vars(each) for each in scene.goal.constraints],
        "several": scene.several,
        "runs": [
            {
                "name": name,
                "label": labels.short(name),
                "folder": _argument(stored.path),
                "colour": scene.colour_of_run(name),
                "progress": scene.progress.get(name, []),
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
            {"trial": trials[spot.run, spot.trial]} | _point(spot, scene, keys, metrics)
            for spot in numbers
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
            for each in scene.series
        ],
        "others": numbered(scene.others),
        "listed": numbered(scene.listed),
        "baseline": numbers[scene.baseline] if scene.baseline else None,
        "baselineName": scene.baseline_name,
        "compared": [[numbers[spot], name, colour] for spot, name, colour in scene.compared],
        "colours": {
            "ink": labels.INK,
            "grey": labels.GREY,
            "pale": labels.PALE,
            "grid": labels.GRID,
        },
    }


def _numbered(scene: Scene, tabled: Iterable[Spot]) -> dict[Spot, int]:
    spots = [*tabled, *scene.others]
    for each in scene.series:
        spots += each.front + [spot for line in each.lines.values() for spot in line]
    return {spot: number for number, spot in enumerate(dict.fromkeys(spots))}


def _metric(name: str, scene: Scene) -> dict[str, str]:
    return {
        "name": name,
        "title": scene.title(name),
        "axis": labels.axis_title(name, scene.k),
    }


def _point(spot: Spot, scene: Scene, keys: list[str], metrics: list[str]) -> dict[str, Any]:
    point = spot.point
    used = {
        "epoch": point.epoch,
        "strength": 0 if point.group_strengths else point.strength,
        "strength by group": point.group_strengths,
    }
    found: dict[str, Any] = {
        "place": spot.place,
        "used": _spelt({key: value for key, value in used.items() if value}),
    }
    for part in scene.parts:
        values = spot.values(part)
        found[part] = [_rounded(values.get(key)) for key in keys]
    if point.facts:
        found["facts"] = _spelt(point.facts)
    if point.bounds:
        kept = (key for key in point.bounds if key.split("_", 2)[2] in metrics)
        found["bounds"] = {key: _rounded(point.bounds[key]) for key in kept}
    goal = scene.results[spot.run].goal
    if missed := [
        str(c) for c in goal.constraints if c.metric in point.val and c.shortfall(point.val) > 0
    ]:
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
