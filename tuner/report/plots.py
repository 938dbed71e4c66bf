"""The front as a picture: by model for one objective, else one panel for each pair."""

import io
from itertools import combinations
from textwrap import fill

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tuner.search.budget import count
from tuner.search.front import matrix
from tuner.search.record import Result
from tuner_metrics import pareto, parse_metric

GREY = "#c4c8ce"
MARKERS = "osD^vP<>Xph"
LEVEL: dict = {
    "color": "black",
    "linestyle": ":",
    "marker": "*",
    "markersize": 10,
    "clip_on": False,
}
PANELS = {1: (1, 1, 7.5, 4.8), 2: (1, 1, 7.5, 5.2), 3: (1, 3, 13.0, 4.6), 4: (2, 3, 13.0, 8.2)}


def front_png(result: Result, data_name: str, k: int) -> bytes:
    goal = result.goal
    rows, columns, *size = PANELS[len(goal.objectives)]
    figure = Figure((size[0], size[1]), dpi=130, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    labels = [_label(name, k) for name in goal.objectives]
    if len(labels) == 1:
        _by_model(panels[0], result)
        panels[0].set_xlabel(labels[0])
    else:
        for axes, (x, y) in zip(panels, combinations(range(len(labels)), 2), strict=True):
            _pair(axes, result, y, x)
            axes.set(xlabel=labels[y], ylabel=labels[x])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#eceef1")
        axes.set_axisbelow(True)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    trials = count(len(result.having("complete")), "trial")
    found = (
        f"{count(len(result.front), 'point')} on the front" if result.front else "nothing feasible"
    )
    title = f"{data_name}, validation: {found}, from {trials}"
    if goal.constraints:
        title += "\n" + fill(f"subject to {', '.join(map(str, goal.constraints))}", 80)
    figure.suptitle(title, parse_math=False, fontsize=11)
    legend = figure.legend(
        handles=_legend(result), loc="outside right center", frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _label(name: str, k: int) -> str:
    spec = parse_metric(name)
    cut = f"@{k}" if spec.task == "ranking" and spec.cutoff is None else ""
    return f"{name}{cut} ({'higher' if spec.maximise else 'lower'} is better)"


def _styles(result: Result) -> dict[str, dict]:
    """A colour and a marker for each model on the front."""
    names = sorted({row.trial.model for row in result.front})
    # Strong colours before pale ones, and no greys.
    shades = (0, 2, 4, 6, 8, 18, 12, 10, 16)
    colours = [colormaps["tab20"](shade + pale) for pale in (0, 1) for shade in shades]
    return {
        name: {"color": colours[index % len(colours)], "marker": MARKERS[index % len(MARKERS)]}
        for index, name in enumerate(names)
    }


def _legend(result: Result) -> list[Line2D]:
    entries = {**_styles(result), "other points": {"color": GREY, "marker": "."}}
    if result.baseline:
        name = f"baseline\n({result.baseline.trial.model})"
        entries[name] = {"color": "black", "marker": "*", "markersize": 10}
    return [Line2D([], [], linestyle="", label=name, **style) for name, style in entries.items()]


def _pair(axes: Axes, result: Result, x: int, y: int) -> None:
    goal = result.goal
    every = matrix(goal, (row.point for row in result.rows()))[:, [x, y]]
    best = matrix(goal, (row.point for row in result.front))[:, [x, y]]
    axes.scatter(every[:, 0], every[:, 1], s=7, color=GREY, linewidths=0)
    # The staircase bounds what the front dominates in these two objectives.
    edge = best[pareto.front(best, [goal.maximise[x], goal.maximise[y]])]
    steps = "steps-pre" if goal.maximise[x] else "steps-post"
    axes.plot(*edge[edge[:, 0].argsort()].T, drawstyle=steps, color="#555b63", linewidth=0.9)
    models = np.array([row.trial.model for row in result.front])
    for name, style in _styles(result).items():
        across, up = best[models == name].T
        axes.scatter(across, up, s=26, edgecolors="white", lw=0.4, zorder=3, **style)
    if result.baseline:
        base = matrix(goal, [result.baseline.point])[0]
        if np.isnan(base[x]) != np.isnan(base[y]):  # it has no sparsity, so it is a level
            draw, level = (axes.axhline, base[y]) if np.isnan(base[x]) else (axes.axvline, base[x])
            draw(level, **LEVEL)
        else:
            axes.scatter(base[x], base[y], marker="*", s=130, color="black", zorder=4)


def _by_model(axes: Axes, result: Result) -> None:
    """A row for each model, best at the top, with each trial's best feasible point."""
    goal = result.goal
    (name,), best = goal.objectives, max if goal.maximise[0] else min
    by_model: dict[str, list[float]] = {}
    for trial in result.having("complete"):
        points = [p for p in trial.points if not (result.front and goal.violation(p.val))]
        if points:
            by_model.setdefault(trial.model, []).append(best(p.val[name] for p in points))
    order = sorted(by_model, key=lambda model: best(by_model[model]), reverse=best is min)
    for place, model in enumerate(order):
        axes.scatter(by_model[model], [place] * len(by_model[model]), s=30, color="#9aa1aa", lw=0)
    for trial, point in result.front:
        style = _styles(result)[trial.model]
        axes.scatter(point.val[name], order.index(trial.model), s=70, zorder=3, **style)
    if result.baseline and name in result.baseline.point.val:
        level = result.baseline.point.val[name]
        axes.axvline(level, **LEVEL)
    axes.set_yticks(range(len(order)), order, parse_math=False)
    axes.set_ylim(-0.7, len(order) - 0.3)
