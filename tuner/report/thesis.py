"""The VNN's trials against λ, as in Figures 1 to 3 of Boon (2025)."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, SymmetricalLogLocator

from tuner.outputs import whole
from tuner.results.columns import cells
from tuner.results.stored import StoredRun

Cells = dict[str, Any]

# An axis label, then its series: a column, what the legend calls it, and a marker.
SIZE = [
    ("edges", [("edges", "", "o")]),
    ("fit cost, ‖estimate − covariance‖", [("fit_cost", "", "o")]),
    ("training seconds an epoch", [("epoch_seconds", "", "o")]),
]
RMSE = ("RMSE", [("train_rmse", "train", "x"), ("test_rmse", "test", "o")])
NDCG = ("nDCG", [("val_ndcg", "validation", "x"), ("test_ndcg", "test", "o")])
COLOURS = {"precision": "tab:blue", "covariance": "tab:orange"}


def plot_lambda(stored: StoredRun) -> list[Path]:
    """Draw lambda.png in the run's folder. Nothing is drawn without a λ above zero."""
    if not (figure := lambda_figure(stored)):
        return []
    with whole(path := stored.path / "lambda.png") as part:
        figure.savefig(part)
    return [path]


def lambda_figure(stored: StoredRun) -> Figure | None:
    trials = trials_of(cells(row) for row in stored.result.rows() if row.trial.model == "vnn")
    if not trials:
        return None
    figure = Figure((10, 7), dpi=130, layout="constrained")
    figure.suptitle("vnn against λ: one mark for each trial, at its best epoch on validation")
    accuracy = RMSE if "val_rmse" in trials[0] else NDCG
    panels = figure.subplots(2, 2, sharex=True)
    panels[0, 0].set_yscale("symlog", linthresh=1)
    panels[0, 0].yaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=1, subs=(1, 3)))
    for axes, (label, series) in zip(panels.flat, [*SIZE, accuracy], strict=True):
        for graph, colour in COLOURS.items():
            for column, name, marker in series:
                rows = [row for row in trials if row["graph"] == graph and column in row]
                if rows:
                    x, y = ([row[key] for row in rows] for key in ("lam", column))
                    axes.scatter(x, y, 22, colour, marker=marker, label=f"{graph} {name}".strip())
        axes.set(xscale="log", xlabel="λ", ylabel=label)
        axes.spines[["top", "right"]].set_visible(False)
    for axis in panels[0, 0].xaxis, panels[0, 0].yaxis:
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())
    panels[0, 0].xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    figure.legend(*panels[1, 1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def trials_of(points: Iterable[Cells]) -> list[Cells]:
    """Each VNN trial's most accurate point on validation, with its time for one epoch."""
    by_trial: dict[int, list[Cells]] = defaultdict(list)
    for row in points:
        if row["lam"] > 0:
            by_trial[row["trial"]].append(row)
    return [
        min(rows, key=_error) | {"epoch_seconds": _epoch_seconds(rows)}
        for rows in by_trial.values()
    ]


def _error(row: Cells) -> float:
    return row.get("val_rmse", -row.get("val_ndcg", 0))


def _epoch_seconds(rows: list[Cells]) -> float:
    """Between two evaluations where there are two, which leaves out estimating the graph."""
    times = sorted({(row["epoch"], row["val_seconds"]) for row in rows})
    (first, begun), (last, ended) = times[0] if len(times) > 1 else (0, 0.0), times[-1]
    return (ended - begun) / (last - first)
