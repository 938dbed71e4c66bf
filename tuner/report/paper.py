"""The files for a paper: each plot as PNG and PDF, and the tables as LaTeX."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from tuner.report import labels, latex, summary
from tuner.report.plots import canvas, encoded, fronts, literal
from tuner.report.selection import ReportData
from tuner.report.thesis import lambda_figure
from tuner.results.stored import StoredRun

PLOTS = (
    *(f"front-{part}" for part in labels.PARTS),
    *("hypervolume", "groups", "exposure", "importances", "lambda"),
)
FILES = (
    *(f"{name}.{kind}" for name in PLOTS for kind in ("png", "pdf")),
    *(f"{name}.tex" for name in ("front", "models", "groups", "baselines")),
)
SIZE = (5.6, 3.4)  # inches


def paper_files(runs: Mapping[str, StoredRun], report: ReportData) -> Iterator[tuple[str, bytes]]:
    """Those of `FILES` that the runs have something for."""
    if not report.size:
        return
    first = next(iter(runs.values()))
    unmeasured = summary.unmeasured(runs.values())
    groups = labels.groups((stored.record for stored in runs.values()), report.measured)
    tables = latex.tables(report, first.record["data"]["name"], unmeasured, groups)
    for name, text in tables.items():
        yield f"{name}.tex", text.encode(errors="replace")
    for name, figure in _figures(list(runs.values()), report):
        yield f"{name}.png", encoded(figure, "png", dpi=250)
        figure.set_layout_engine("none")  # keep the PNG's layout, which took a third of its time
        # Publishers refuse Type 3 fonts, which are matplotlib's default.
        with rc_context({"pdf.fonttype": 42}):
            document = encoded(figure, "pdf")
        yield f"{name}.pdf", document


def _figures(runs: Sequence[StoredRun], report: ReportData) -> Iterator[tuple[str, Figure]]:
    for part in report.parts:
        yield f"front-{part}", fronts(report, part, scale=0.8)
    if report.progress:
        yield "hypervolume", _progress(report)
    part = report.quoted
    if groups := labels.groups((stored.record for stored in runs), report.measured):
        figure, axes = _bars(report, part, groups)
        axes.set(xlabel="User group", ylabel=f"{report.title('ndcg')} on {labels.PARTS[part]}")
        for limit in report.limits(part):
            if limit.key in groups:
                place = list(groups).index(limit.key)
                ends = place - 0.45, place + 0.45
                axes.hlines(limit.value, *ends, colors=labels.INK, linestyles="--", linewidth=0.8)
        yield "groups", figure
    if labels.BANDS.keys() <= report.measured:
        figure, axes = _bars(report, part, labels.BANDS)
        axes.axhline(1 / len(labels.BANDS), color=labels.GREY, linestyle=":", linewidth=1)
        axes.set(xlabel="Popularity band", ylabel=f"Share of list slots on {labels.PARTS[part]}")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        yield "exposure", figure
    if not report.several and (shares := summary.influence(runs[0])):
        yield "importances", _importances(report, shares)
    if not report.several and (study := lambda_figure(runs[0])):
        yield "lambda", study


def _progress(report: ReportData) -> Figure:
    figure, (axes,) = canvas(*SIZE)
    for run, curve in report.progress.items():
        seconds, volumes, _ = zip(*curve, strict=True)
        colour = report.colour_of_run(run)
        axes.step(seconds, volumes, where="post", color=colour, marker="." * (len(curve) == 1))
    axes.set(xlabel="Seconds of search", ylabel="Hypervolume on validation", xlim=(0, None))
    if report.several:
        names = [literal(labels.short(run)) for run in report.progress]
        axes.legend(axes.lines, names, frameon=False, fontsize=9)
    return figure


def _bars(report: ReportData, part: str, columns: Mapping[str, str]) -> tuple[Figure, Axes]:
    figure, (axes,) = canvas(*SIZE)
    bars = [bar for bar in report.compared if columns.keys() & bar[0].values(part).keys()]
    places, width = np.arange(len(columns)), 0.75 / max(1, len(bars))
    for at, (ref, _, colour) in enumerate(bars):
        heights = [ref.values(part).get(key, np.nan) for key in columns]
        axes.bar(places - 0.375 + (at + 0.5) * width, heights, width, color=colour)
    texts = [literal(name).replace(" (", "\n(") for name in columns.values()]
    crowded = len(texts) * max(len(line) for text in texts for line in text.split("\n")) > 80
    axes.set_xticks(places, texts, fontsize=9, rotation=90 * crowded)
    axes.grid(False, axis="x")
    across = 1 if report.several else 2 if len(bars) == 4 else 3
    _key(figure, ((name, colour) for _, name, colour in bars), across)
    return figure, axes


def _importances(
    report: ReportData, shares: Mapping[str, Mapping[str, Mapping[str, float]]]
) -> Figure:
    names, columns = report.goal.objectives, min(3, len(shares))
    rows, most = ceil(len(shares) / columns), max(map(len, shares.values()))
    figure, panels = canvas(1.2 + 2.6 * columns, 0.4 + rows * (0.7 + 0.3 * most), rows, columns)
    height = 0.75 / len(names)
    for axes, (model, table) in zip(panels, shares.items(), strict=False):
        places = np.arange(len(table))
        for at, name in enumerate(names):
            widths = [row.get(name, 0) for row in table.values()]
            axes.barh(places - 0.375 + (at + 0.5) * height, widths, height, color=labels.SHADES[at])
        axes.set_yticks(places, [literal(labels.short(key)) for key in table], fontsize=9)
        axes.set(xlim=(0, 1), ylim=(most - 0.5, -0.5))
        axes.set_title(literal(labels.short(model)), fontsize=10, loc="left")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(False, axis="y")
    for axes in panels[len(shares) :]:
        axes.set_axis_off()
    _key(figure, zip(map(report.title, names), labels.SHADES, strict=False), 2 * columns)
    return figure


def _key(figure: Figure, colours: Iterable[tuple[str, str]], across: int) -> None:
    entries = list(colours)
    patches, names = [Patch(color=each) for _, each in entries], [literal(n) for n, _ in entries]
    figure.legend(
        patches, names, loc="outside upper center", ncols=across, frameon=False, fontsize=9
    )
