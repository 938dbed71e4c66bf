"""A comparison as text, LaTeX and CSV."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from tuner.comparison.statistics import Entry
from tuner.report import labels
from tuner.report.latex import escape
from tuner.report.tables import figure
from tuner.results.columns import inert

Found = Mapping[str, Any]
TITLES = ("model", "metric", "mean", "deviation", "difference", "p (Holm)", "")


def lines(found: Found) -> list[list[str]]:
    """Under `TITLES`, one metric after another."""
    order = list(dict.fromkeys(row["metric"] for row in found["rows"]))
    return [
        [
            row["name"],
            row["metric"],
            figure(row["mean"]),
            figure(row["deviation"]),
            f"{row['difference']:+.4f}" if "difference" in row else "",
            f"{row['p_holm']:.2g}" if "p_holm" in row else "",
            "*" * row.get("significant", False),
        ]
        for row in sorted(found["rows"], key=lambda row: order.index(row["metric"]))
        if math.isfinite(row["mean"])
    ]


def latex(found: Found, data_name: str) -> str:
    """A table for the booktabs package."""
    metrics = dict.fromkeys(row["metric"] for row in found["rows"])
    head = ["Model", *(escape(labels.title(name, found["k"])) for name in metrics)]
    body = [
        [escape(name), *map(_cell, rows)]
        for name, rows in groupby(found["rows"], itemgetter("name"))
    ]
    first, *rest = (" & ".join(cells) + r" \\" for cells in (head, *body))
    caption = (
        f"Test values on {escape(data_name)}: the mean and standard deviation over seeds. "
        f"$^*$ marks a significant difference from {escape(found['against'])} "
        f"(paired $t$-test over users, Holm's correction, level {found['level']:g})."
    )
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            *(rf"\begin{{tabular}}{{l{'r' * len(metrics)}}}", r"\toprule", first, r"\midrule"),
            *rest,
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def per_user(entries: Iterable[Entry], users: np.ndarray, metrics: Sequence[str]) -> str:
    """A row for each model and user, with the user's mean over the seeds."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for at, entry in enumerate(entries):
        columns = {name: x.tolist() for name in metrics if (x := entry.users(name)) is not None}
        if not at:
            writer.writerow(["model", "user", *columns])
        rows = zip(map(inert, users), *columns.values(), strict=True)
        writer.writerows([inert(entry.name), *row] for row in rows)
    return text.getvalue()


def _cell(row: Found) -> str:
    if not math.isfinite(row["mean"]):
        return ""
    deviation = "" if row["deviation"] is None else rf" $\pm$ {figure(row['deviation'])}"
    return figure(row["mean"]) + deviation + "$^*$" * row.get("significant", False)
