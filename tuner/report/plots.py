"""The front as a picture: by model for one objective, else one panel for each pair."""

import io
from collections.abc import Sequence
from itertools import combinations, cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tuner.report import constraints, fonts, labels
from tuner.report.selection import PointRef, ReportData, Series
from tuner.results.budget import count
from tuner.results.result import Result

MARKERS = "osD^vPX"
DASHES = ("--", ":")
# Tuner's own baseline is the first, a star.
BASELINE_MARKERS = (("*", 11), ("p", 8), ("<", 8), (">", 8), ("h", 8), ("d", 8))
INFEASIBLE: dict[str, Any] = {"color": labels.ROSE, "marker": "x"}
LIMIT: dict[str, Any] = {"color": labels.GREY, "linestyle": "--", "linewidth": 0.8}
PANELS = {1: (1, 1, 7.5, 4.8), 2: (1, 1, 7.5, 5.2), 3: (1, 3, 13.0, 4.6), 4: (2, 3, 13.0, 8.2)}


def front_png(result: Result, data_name: str, k: int) -> bytes:
    return encoded(front_figure(result, data_name, k), "png")


def front_figure(result: Result, data_name: str, k: int) -> Figure:
    """One run on validation, under a title that says what it is."""
    figure = fronts(ReportData({"": result}, k), "val")
    trials = count(len(result.having("complete")), "trial")
    found = (
        f"{count(len(result.front), 'point')} on the front" if result.front else "nothing feasible"
    )
    title = f"{labels.short(data_name)}, validation: {found}, from {trials}"
    if result.goal.constraints:
        title += "\n" + fill(f"subject to {constraints.all_spelt(result.goal, k)}", 80)
    figure.suptitle(literal(title), fontsize=11)
    return fonts.add_fallbacks(figure)


def fronts(report: ReportData, part: str, scale: float = 1.0) -> Figure:
    """A smaller `scale` leaves the text its size, which suits a paper's narrow page."""
    names = report.goal.objectives
    rows, columns, width, height = PANELS[len(names)]
    figure, panels = canvas(width * scale, height * scale, rows, columns)
    titles = {name: literal(labels.axis_title(name, report.k)) for name in names}
    if len(names) == 1:
        _rows(panels[0], report, part)
        panels[0].set_xlabel(titles[names[0]])
    else:
        for axes, (y, x) in zip(panels, combinations(names, 2), strict=True):
            _pair(axes, report, part, x, y)
            axes.set(xlabel=titles[x], ylabel=titles[y])
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    _legend(figure, report)
    return figure


def canvas(
    width: float, height: float, rows: int = 1, columns: int = 1
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), dpi=130, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color=labels.GRID)
        axes.set_axisbelow(True)
    return figure, panels


def encoded(figure: Figure, kind: str, dpi: float | None = None) -> bytes:
    image = io.BytesIO()
    fonts.add_fallbacks(figure).savefig(image, format=kind, dpi=dpi or figure.dpi)
    return image.getvalue()


def literal(text: str) -> str:
    """Matplotlib reads what lies between dollar signs as a formula."""
    return fonts.legible(text).replace("$", r"\$")


def _legend(figure: Figure, report: ReportData) -> None:
    entries: list[tuple[str, dict[str, Any]]] = [
        (labels.short(each.name), _style(report, each) | {"markersize": 6 if each.front else 3})
        for each in report.series
        if len(report.goal.objectives) > 1  # else the rows have the names
    ]
    feasible, infeasible = _split(report, report.others)
    if feasible:
        entries.append(("Other points", {"color": labels.PALE, "marker": ".", "ls": ""}))
    if infeasible:
        entries.append(("Misses a\nconstraint", INFEASIBLE | {"markersize": 4, "ls": ""}))
    for ref, style in _baselines(report).items():
        entries.append((report.baselines[ref].replace(" (", "\n("), style | {"ls": ""}))
    if entries:
        handles = [Line2D([], [], **style) for _, style in entries]
        names = [literal(name) for name, _ in entries]
        figure.legend(handles, names, loc="outside right center", frameon=False, fontsize=9)


def _style(report: ReportData, series: Series) -> dict[str, Any]:
    """Colour marks what is feasible."""
    colour = series.colour if any(report.fronts.values()) else labels.GREY
    place = report.series.index(series)
    if series.minor and len(report.goal.objectives) > 1:
        return {"color": colour, "marker": "", "linestyle": DASHES[place % len(DASHES)]}
    return {"color": colour, "marker": MARKERS[place % len(MARKERS)]}


def _baselines(report: ReportData) -> dict[PointRef, dict[str, Any]]:
    return {
        ref: {"color": labels.INK, "marker": marker, "markersize": size}
        for ref, (marker, size) in zip(report.baselines, cycle(BASELINE_MARKERS))
    }


def _split(report: ReportData, refs: Sequence[PointRef]) -> tuple[list[PointRef], list[PointRef]]:
    """The feasible, and the others."""
    infeasible = report.infeasible
    return [x for x in refs if x not in infeasible], [x for x in refs if x in infeasible]


def _values(refs: Sequence[PointRef], part: str, name: str) -> np.ndarray:
    return np.array([ref.values(part).get(name, np.nan) for ref in refs], dtype=float)


def _whiskers(refs: Sequence[PointRef], part: str, name: str) -> np.ndarray:
    """[2, refs]: the ends of each interval."""
    ends = [ref.interval(part, name) or (np.nan, np.nan) for ref in refs]
    return np.array(ends, dtype=float).reshape(-1, 2).T


def _pair(axes: Axes, report: ReportData, part: str, x: str, y: str) -> None:
    def at(refs: Sequence[PointRef]) -> tuple[np.ndarray, np.ndarray]:
        return _values(refs, part, x), _values(refs, part, y)

    feasible, infeasible = _split(report, report.others)
    axes.scatter(*at(feasible), s=7, color=labels.PALE, linewidths=0)
    axes.scatter(*at(infeasible), s=9, linewidths=0.6, **INFEASIBLE)
    for series in reversed(report.series):
        style = _style(report, series)
        width, alpha = (1.2, 0.85) if series.front else (0.8, 0.55)
        axes.plot(*at(series.lines[y, x]), markersize=2.5, linewidth=width, alpha=alpha, **style)
        if listed := [ref for ref in report.listed if ref in series.front]:
            faint = {"colors": style["color"], "alpha": 0.4, "linewidths": 0.9}
            axes.vlines(at(listed)[0], *_whiskers(listed, part, y), **faint)
            axes.hlines(at(listed)[1], *_whiskers(listed, part, x), **faint)
        if series.front:
            axes.scatter(*at(series.front), s=26, edgecolors="white", lw=0.4, zorder=3, **style)
    for limit in report.limits(part):
        if limit.key in (x, y):
            (axes.axvline if limit.key == x else axes.axhline)(limit.value, **LIMIT)
    for ref, style in _baselines(report).items():
        (across,), (up,) = at([ref])
        if np.isnan(across) != np.isnan(up):  # it has no sparsity, so it is a level
            draw, level = (axes.axhline, up) if np.isnan(across) else (axes.axvline, across)
            draw(level, linestyle=":", clip_on=False, **style)
        else:
            axes.plot(across, up, zorder=4, **style)


def _rows(axes: Axes, report: ReportData, part: str) -> None:
    """A row for each series, best at the top, with each trial's best point."""
    (name,) = report.goal.objectives
    for place, series in enumerate(report.series):
        others = [ref for ref in report.others if report.name_of(ref) == series.name]
        looks: list[dict[str, Any]] = [{"color": labels.PALE, "lw": 0}, INFEASIBLE | {"lw": 0.8}]
        for refs, look in zip(_split(report, others), looks, strict=True):
            axes.scatter(_values(refs, part, name), [place] * len(refs), s=26, **look)
        best, style = series.lines[name,], _style(report, series)
        row = [place] * len(best)
        axes.scatter(
            _values(best, part, name), row, s=70 if series.front else 30, zorder=3, **style
        )
        lows, highs = _whiskers(best, part, name)
        axes.hlines(row, lows, highs, colors=style["color"], alpha=0.5)
    for limit in report.limits(part):
        if limit.key == name:
            axes.axvline(limit.value, **LIMIT)
    for ref, style in _baselines(report).items():
        if name in ref.values(part):
            axes.axvline(ref.values(part)[name], linestyle=":", clip_on=False, **style)
    names = [literal(labels.short(series.name)) for series in report.series]
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.3, -0.7)
