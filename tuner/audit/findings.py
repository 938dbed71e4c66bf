"""What an audit found, read from its run folder. Validation makes every choice here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tuner.audit.design import AUDITED, METRICS
from tuner.results.columns import frame
from tuner.results.goal import Constraint
from tuner.results.stored import StoredRun
from tuner_metrics import pareto, parse_metric
from tuner_models import model_class
from tuner_models.base import Taxonomy

CATEGORIES = ("classic", "implicit", "explicit/weighted", "explicit/unweighted", "other")
IDENTITY = ["model", "trial", "epoch", "strength"]


def label(model: str) -> str:
    return AUDITED[model].label if model in AUDITED else model


def taxonomy(model: str) -> Taxonomy | None:
    return model_class(model).taxonomy if model in AUDITED else None


def category(model: str) -> str:
    place = taxonomy(model)
    if place is None:
        return "classic" if model in AUDITED else "other"
    return "implicit" if place.passing == "implicit" else f"explicit/{place.weighting}"


@dataclass(frozen=True)
class Findings:
    data_name: str
    k: int
    protocol: str
    points: pd.DataFrame
    baseline: pd.Series | None
    constraints: tuple[Constraint, ...]
    searched: dict[str, list[str]]  # the hyperparameters that varied, by model

    @classmethod
    def of(cls, stored: StoredRun) -> Findings:
        result = stored.result
        baseline = [result.baseline] if result.baseline else []
        rows = list(result.rows())
        points = frame(result, rows).assign(
            feasible=[not result.goal.violation(x.point) for x in rows]
        )
        return cls.of_frames(stored.record, points, frame(result, baseline))

    @classmethod
    def of_frames(
        cls, record: dict[str, Any], points: pd.DataFrame, baselines: pd.DataFrame
    ) -> Findings:
        settings = record["settings"]
        constraints = tuple(map(Constraint.parse, settings["require"]))
        baseline = baselines.iloc[0] if len(baselines) else None
        if baseline is not None and "val_ndcg" in baseline.dropna():
            # Lists with no hits are perfectly fair and reach far into the tail.
            constraints += (Constraint("ndcg", True, baseline["val_ndcg"]),)
        searched = {name: list(space["searched"]) for name, space in record["models"].items()}
        facts = record["data"]["name"], settings["k"], settings["protocol"]
        return cls(*facts, points, baseline, constraints, searched)

    @property
    def models(self) -> list[str]:
        """Those with a finished trial, by category and then in the paper's order."""
        finished = set(self.points["model"])
        known = [name for name in dict.fromkeys([*AUDITED, *sorted(finished)]) if name in finished]
        return sorted(known, key=lambda model: CATEGORIES.index(category(model)))

    @property
    def eligible(self) -> pd.DataFrame:
        """The points that meet every constraint."""
        points = self.points[self.points["feasible"]]
        if self.baseline is None or "val_ndcg" not in self.baseline.dropna():
            return points
        return points[points["val_ndcg"] >= self.baseline["val_ndcg"]]

    def most_accurate(self) -> pd.DataFrame:
        """Each model's point of best nDCG, whether or not it is eligible."""
        best = _most_accurate(self.points, "model").set_index("model").loc[self.models]
        return best.assign(trials=self.points.groupby("model")["trial"].nunique())

    def best_by_model(self) -> pd.DataFrame:
        points = self.eligible
        return _best_values(
            (category(model), label(model), points[points["model"] == model])
            for model in self.models
        )

    def best_by_taxonomy(self) -> pd.DataFrame:
        return _best_values(_taxonomy_rows(self.eligible))

    def front(self, model: str, x: str, y: str) -> pd.DataFrame:
        """One model's front in two metrics, in order of the second."""
        points = self.eligible.loc[lambda every: every["model"] == model]
        values = points[[f"val_{x}", f"val_{y}"]].to_numpy(float)
        kept = pareto.front(values, [parse_metric(name).maximise for name in (x, y)])
        return points[kept].sort_values(f"test_{y}", kind="stable")

    def correlations(self) -> tuple[pd.DataFrame, int]:
        """Pearson's r on test over each trial's most accurate point, and the number of trials.

        Models weigh the same, as a time budget gives the cheap ones far more trials.
        """
        trials = _most_accurate(self.eligible, "trial")
        values = trials.reindex(columns=[f"test_{name}" for name in METRICS]).astype(float)
        matrix = pd.DataFrame(np.nan, index=list(METRICS), columns=list(METRICS))
        if len(trials) > 2:
            weights = 1 / trials["model"].map(trials["model"].value_counts())
            covariance = np.cov(values.T, aweights=weights)
            spread = np.where(values.nunique() > 1, np.sqrt(covariance.diagonal()), np.nan)
            matrix[:] = covariance / np.outer(spread, spread)
        return matrix, len(trials)


def _most_accurate(points: pd.DataFrame, within: str) -> pd.DataFrame:
    return points.sort_values("val_ndcg", ascending=False, kind="stable").drop_duplicates(within)


def _taxonomy_rows(points: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """The rows of the paper's Table 2, each with the points that count in it."""
    points = points.reindex(columns=points.columns.union(["dim", "layers"]))
    places = {model: place for model in AUDITED if (place := taxonomy(model))}

    def having(aspect: str, value: str) -> pd.Series:
        return points["model"].isin(
            model for model, place in places.items() if value in _words(getattr(place, aspect))
        )

    for passing in "implicit", "explicit":
        yield "Message passing", passing, points[having("passing", passing)]
    # An even number of layers ends on nodes of the same type, an odd number on the other type.
    layers = points["layers"].where(having("passing", "explicit"))
    for explored, parity in ("same", 0), ("different", 1):
        for hops in sorted({1, 2, *((layers[layers % 2 == parity] + parity) // 2).astype(int)}):
            implicit = having("passing", "implicit") & having("explored", explored) & (hops == 1)
            reached = implicit | (layers == 2 * hops - parity)
            yield "Explored nodes", f"{explored}-{hops}", points[reached]
    for weighting in "weighted", "unweighted":
        yield "Weighting", weighting, points[having("weighting", weighting)]
    widths = points["dim"].where(points["model"].isin(places))
    for width in sorted(widths.dropna().unique()):
        yield "Embedding size", f"emb-{width:.0f}", points[widths == width]


def _words(entry: str | None) -> list[str]:
    return (entry or "").split()


def _best_values(rows: Iterator[tuple[str, str, pd.DataFrame]]) -> pd.DataFrame:
    """A line for each row and metric, with the point that is best on validation, if any."""
    cells = []
    for group, name, points in rows:
        for metric in METRICS:
            cell = {"group": group, "row": name, "trials": points["trial"].nunique()}
            cell["metric"] = metric
            if len(values := points.get(f"val_{metric}", pd.Series()).dropna()):
                best = points.loc[
                    values.idxmax() if parse_metric(metric).maximise else values.idxmin()
                ]
                cell |= {part: best[f"{part}_{metric}"] for part in ("test", "val")}
                cell |= best[IDENTITY].to_dict()
            cells.append(cell)
    columns = ["group", "row", "trials", "metric", "test", "val", *IDENTITY]
    return pd.DataFrame(cells, columns=columns).astype({"trial": "Int64", "epoch": "Int64"})
