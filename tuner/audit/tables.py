"""The audit's tables, as one Markdown page and for the terminal."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

import pandas as pd

from tuner.audit.design import METRICS, OBJECTIVES
from tuner.audit.findings import Findings, category, label
from tuner.results.budget import count
from tuner_metrics import parse_metric

EMPTY = "–"


def heading(metric: str) -> str:
    return f"{METRICS[metric]} {'↑' if parse_metric(metric).maximise else '↓'}"


def page(found: Findings) -> str:
    name = re.sub(r"([\\`*_<>\[\]&#])", r"\\\1", found.data_name)
    conditions = " and ".join(f"`{each}`" for each in found.constraints) or "no condition"
    correlations, trials = found.correlations()
    pairs = [
        [f"{heading(one)} and {heading(other)}", _figure(correlations.loc[one, other], ".2f")]
        for one, other in combinations(OBJECTIVES, 2)
    ]
    return f"""# Audit of {name}

Top {found.k}, {found.protocol} protocol, {count(found.points["trial"].nunique(), "trial")}. \
Every value is chosen on validation and reported on test.

## Each model at its most accurate

{_most_accurate(found)}

![Kiviat diagram](audit-kiviat.png)

## Best values by model

Each cell is the best value of that one metric, so a row is not one configuration. From here on, \
points count only if they meet {conditions} on validation: a model with no hits is perfectly fair, \
so popularity's nDCG is a floor.

{_best_values(found.best_by_model(), ["Category", "Model"], by_taxonomy=False)}

## Best values by taxonomy dimension

Graph models only. Bold marks the row that is best on validation within its dimension.

{_best_values(found.best_by_taxonomy(), ["Dimension", "Value"], by_taxonomy=True)}

## Trade-offs

![Each model's fronts](audit-fronts.png)

Correlations are over {count(trials, "trial")}, each at its most accurate point, with every model \
given the same weight.

{_markdown(["Objectives", "Pearson's r"], pairs)}

![Correlations between metrics](audit-correlations.png)
"""


def summary(found: Findings) -> list[list[str]]:
    """Titles, then each model's objectives on test at its most accurate point."""
    rows = [
        [label(model), str(point["trials"]), *_test_values(point, OBJECTIVES)]
        for model, point in found.most_accurate().iterrows()
    ]
    return [["model", "trials", *map(heading, OBJECTIVES)], *rows]


def _most_accurate(found: Findings) -> str:
    rows = []
    for model, point in found.most_accurate().iterrows():
        settings = point[["epoch"] * bool(point["epoch"]) + found.searched[model]]
        spelt = ", ".join(f"{key}={_setting(value)}" for key, value in settings.items())
        values = _test_values(point, METRICS)
        rows.append([category(model), label(model), str(point["trials"]), *values, spelt])
    if (baseline := found.baseline) is not None:
        rows.append(["baseline", baseline["model"], "", *_test_values(baseline, METRICS), ""])
    return _markdown(["Category", "Model", "Trials", *map(heading, METRICS), "Settings"], rows)


def _best_values(cells: pd.DataFrame, titles: list[str], *, by_taxonomy: bool) -> str:
    merit = cells["val"] * [parse_metric(name).sign for name in cells["metric"]]
    leads = merit == merit.groupby([cells["group"], cells["metric"]]).transform("max")
    rows = []
    for key, row in cells.groupby(["group", "row", "trials"], sort=False):
        rows.append(list(map(str, key)))
        for cell in row.itertuples():
            text = _figure(cell.test)
            if by_taxonomy and text != EMPTY:
                text = f"{f'**{text}**' if leads[cell.Index] else text} ({label(cell.model)})"
            rows[-1].append(text)
    return _markdown([*titles, "Feasible trials", *map(heading, METRICS)], rows)


def _markdown(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


def _test_values(point: pd.Series, metrics: Iterable[str]) -> list[str]:
    return [_figure(point.get(f"test_{name}")) for name in metrics]


def _figure(value: float | None, form: str = ".4f") -> str:
    return EMPTY if pd.isna(value) else format(value, form)


def _setting(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.3g}"
    return str(value)
