"""The audit's figures. A model has one colour and marker in all, and a category one line style."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tuner.audit.design import AUDITED, METRICS, OBJECTIVES
from tuner.audit.findings import Findings, category, label
from tuner.audit.tables import heading
from tuner.results.budget import count
from tuner_metrics import parse_metric

LINES = {
    "classic": "solid",
    "implicit": "dotted",
    "explicit/weighted": "dashdot",
    "explicit/unweighted": "dashed",
    "other": (0, (8, 2, 1, 2, 1, 2)),
}
COLOURS = (
    *("#1a1a1a", "#8c564b", "#8a8f98", "#9aa012", "#17becf", "#e377c2"),
    *("#2ca02c", "#1f77b4", "#7b3fb3", "#0b2f80", "#f28e1c", "#d62728"),
)
MARKERS = "Xdp>v<^sPDho"
FRONTS = (("aplt", "ndcg"), ("umad", "ndcg"), ("umad", "aplt"))  # x, y
SPOKES = dict(zip(OBJECTIVES, ("Accuracy", "Item exposure", "User fairness"), strict=True))
HUB = 0.12  # the radius of the worst value, so that it stays visible
GRID = "#dfe2e6"
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 9, "handlelength": 3.6}
STAR: dict[str, Any] = {"marker": "*", "markersize": 11, "color": "black", "linestyle": ""}


def kiviat(found: Findings) -> Figure:
    """A panel for each category, with every model at its most accurate."""
    values = found.most_accurate().reindex(columns=[f"test_{name}" for name in SPOKES])
    merit = values * [parse_metric(name).sign for name in SPOKES]
    behind = (merit.max() - merit) / (merit.max() - merit.min()).replace(0, 1)
    radii = 1 - (1 - HUB) * behind
    groups = _by_category(found)
    figure = _figure(max(3.3 * len(groups), 7), 4.8, layout="none")
    figure.subplots_adjust(left=0.01, right=0.99, bottom=0.19, top=0.85, wspace=0.05)
    angles = np.radians([90, 210, 330, 90])
    corners = np.stack([np.cos(angles), np.sin(angles)])
    for axes, (name, models) in zip(_panels(figure, len(groups)), groups.items(), strict=True):
        _web(axes, corners)
        for model in models:
            outline = corners * radii.loc[model].to_numpy()[[0, 1, 2, 0]]
            style = _style(found, model)
            axes.plot(*outline, label=label(model), **style)
            axes.fill(*outline, color=style["color"], alpha=0.07, linewidth=0)
        axes.set_title(name.capitalize(), fontsize=11, fontweight="bold")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=2, **LEGEND)
    ends = ", ".join(
        f"{METRICS[name]} {abs(merit[column].min()):.3f} to {abs(merit[column].max()):.3f}"
        for name, column in zip(SPOKES, merit, strict=True)
    )
    figure.supxlabel(f"Inner to outer triangle: {ends}", fontsize=9)
    _title(figure, found, "each model at its best validation nDCG")
    return figure


def fronts(found: Findings) -> Figure:
    figure = _figure(13, 5.2)
    for axes, letter, (x, y) in zip(_panels(figure, 3), "abc", FRONTS, strict=True):
        for model in found.models:
            front = found.front(model, x, y)
            axes.plot(front[f"test_{x}"], front[f"test_{y}"], **_style(found, model))
        if found.baseline is not None:
            axes.plot(*(found.baseline.get(f"test_{name}", np.nan) for name in (x, y)), **STAR)
        axes.set(xlabel=heading(x), ylabel=heading(y), axisbelow=True)
        axes.set_title(f"({letter}) {SPOKES[y]} and {SPOKES[x].lower()}", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=6)
        axes.grid(color=GRID, linewidth=0.5)
    columns = {
        name.capitalize(): {label(model): _style(found, model) for model in models}
        for name, models in _by_category(found).items()
    }
    if found.baseline is not None:
        columns["Baseline"] = {found.baseline["model"].capitalize(): STAR}
    _column_legend(figure, columns)
    _title(figure, found, "each model's front, chosen on validation")
    return figure


def correlations(found: Findings) -> Figure:
    matrix, trials = found.correlations()
    below = matrix.where(np.tri(len(matrix), k=-1, dtype=bool)).iloc[1:, :-1]
    figure = _figure(7.4, 5.2)
    axes = figure.subplots()
    image = axes.imshow(below.to_numpy(), cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for (row, column), r in np.ndenumerate(below.to_numpy()):
        if column <= row:
            text = "–" if np.isnan(r) else f"{r:.2f}".replace("-", "−")
            colour = "white" if abs(r) > 0.6 else "black"
            axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=10)
    axes.set_xticks(range(len(below)), list(map(heading, below.columns)), fontsize=9)
    axes.set_yticks(range(len(below)), list(map(heading, below.index)), fontsize=9)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.colorbar(image, label="Pearson's r", shrink=0.8, ticks=[-1, -0.5, 0, 0.5, 1])
    _title(figure, found, f"correlations over {count(trials, 'trial')}")
    return figure


def _figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    return Figure((width, height), dpi=200, layout=layout)


def _panels(figure: Figure, number: int) -> list[Axes]:
    return list(figure.subplots(1, number, squeeze=False).flat)


def _title(figure: Figure, found: Findings, subject: str) -> None:
    title = f"{found.data_name}, test, top {found.k}: {subject}"
    figure.suptitle(fill(title, int(11 * figure.get_figwidth())), parse_math=False, fontsize=11)


def _by_category(found: Findings) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for model in found.models:
        groups.setdefault(category(model), []).append(model)
    return groups


def _style(found: Findings, model: str) -> dict[str, Any]:
    place = list(dict.fromkeys([*AUDITED, *found.models])).index(model)
    lap, colour = divmod(place, len(COLOURS))
    return {
        "color": COLOURS[colour],
        "marker": MARKERS[(colour - lap) % len(MARKERS)],
        "linestyle": LINES[category(model)],
        "linewidth": 1.4,
        "markersize": 5.5,
        "markeredgecolor": "white",
        "markeredgewidth": 0.4,
    }


def _web(axes: Axes, corners: np.ndarray) -> None:
    for radius in np.linspace(HUB, 1, 5):
        axes.plot(*corners * radius, color=GRID, linewidth=0.7)
    for (x, y), (name, spoke) in zip(corners.T, SPOKES.items(), strict=False):
        axes.plot([HUB * x, x], [HUB * y, y], color=GRID, linewidth=0.7)
        text, place = f"{spoke}\n({METRICS[name]})", (0.85 * x, y + np.sign(y) * 0.19)
        axes.text(*place, text, ha="center", va="center", fontsize=9)
    axes.set(xlim=(-1.1, 1.1), ylim=(-0.9, 1.38), aspect="equal")
    axes.set_axis_off()


def _column_legend(figure: Figure, columns: dict[str, dict[str, dict[str, Any]]]) -> None:
    """A legend under the panels, with a title over each column."""
    height = max(map(len, columns.values()))
    handles = []
    for title, styles in columns.items():
        handles.append(Line2D([], [], linestyle="", label=title))
        handles += [Line2D([], [], label=name, **style) for name, style in styles.items()]
        handles += [Line2D([], [], linestyle="", label=" ")] * (height - len(styles))
    legend = figure.legend(
        handles=handles, loc="outside lower center", ncols=len(columns), **LEGEND
    )
    for text in legend.get_texts()[:: height + 1]:
        text.set_fontweight("bold")
