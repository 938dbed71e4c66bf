"""The tables and plots, from run folders whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from tests.audit.planning import plan_for
from tests.search.driving import drive
from tuner.audit import plots, tables
from tuner.audit.design import AUDITED, METRICS
from tuner.audit.findings import Findings
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.search.recording.folder import RunFolder

COLUMNS = ["trial", "model", "epoch", "dim", "layers", "val_ndcg", "val_aplt", "val_umad"]
POINTS = [
    (0, "lightgcn", 5, 64, 3, 0.30, 0.20, 0.05),
    (0, "lightgcn", 9, 64, 3, 0.40, 0.10, 0.06),
    (1, "lightgcn", 9, 128, 4, 0.35, 0.05, 0.04),
    (2, "gat", 9, 64, 1, 0.20, 0.50, 0.03),
    (3, "gat", 9, 64, 2, 0.01, 0.90, 0.00),  # under the baseline
    (4, "gfcf", 0, None, None, 0.50, 0.15, 0.07),
    (5, "ultragcn", 9, 128, None, 0.25, 0.12, 0.02),
    (6, "bprmf", 9, 256, None, 0.90, 0.95, 0.01),  # classic, so in no row of the taxonomy
]


def findings(points=POINTS, require=()):
    """Test values reverse the order of validation's, so that choosing on them would show."""
    baseline = [(-1, "popularity", 0, None, None, 0.1, 0.0, 0.01)]
    frames = []
    for rows in points, baseline:
        frames.append(frame := pd.DataFrame(rows, columns=COLUMNS).assign(strength=0.0))
        for metric in "ndcg", "aplt", "umad":
            frame[f"test_{metric}"] = 1 - frame[f"val_{metric}"]
    goal = Goal.parse(["ndcg"], require, 20)
    values = frames[0].filter(like="val_").rename(columns=lambda x: x[4:]).to_dict("records")
    frames[0]["feasible"] = [not goal.violation(Point(0, val, {})) for val in values]
    record = {
        "settings": {"k": 20, "protocol": "default", "require": list(require)},
        "data": {"name": "<b>$^$"},
        "models": {row[1]: {"searched": {"dim": ""}} for row in points},
    }
    return Findings.of_frames(record, *frames)


def winners(cells, metric):
    cells = cells[cells["metric"] == metric].dropna(subset="test")
    return {cell.row: (cell.trial, round(cell.test, 6)) for cell in cells.itertuples()}


def test_taxonomy_cells_are_chosen_on_validation_and_reported_on_test(tmp_path):
    cells = findings().best_by_taxonomy()
    assert winners(cells, "ndcg") == {
        "implicit": (4, 0.5),
        "explicit": (0, 0.6),
        "same-1": (5, 0.75),
        "same-2": (1, 0.65),
        "different-1": (4, 0.5),
        "different-2": (0, 0.6),
        "weighted": (2, 0.8),
        "unweighted": (0, 0.6),
        "emb-64": (0, 0.6),
        "emb-128": (1, 0.65),
    }
    assert winners(cells, "umad")["explicit"] == (2, 0.97)
    assert winners(cells, "umad")["different-1"] == (5, 0.98)


def test_a_point_under_the_baseline_or_a_constraint_wins_nothing(tmp_path):
    assert winners(findings().best_by_model(), "aplt")["GAT-CF"] == (2, 0.5)
    cells = findings(require=["aplt>=0.18"]).best_by_model()
    assert winners(cells, "ndcg") == {"BPRMF": (6, 0.1), "GAT-CF": (2, 0.8), "LightGCN": (0, 0.7)}


def test_fronts_are_per_model_and_drawn_at_test_values(tmp_path):
    found = findings()
    assert found.front("lightgcn", "aplt", "ndcg")["val_ndcg"].tolist() == [0.4, 0.3]
    assert found.front("lightgcn", "umad", "ndcg")["val_ndcg"].tolist() == [0.4, 0.35]
    lines = dict(zip(found.models, plots.fronts(found).axes[0].lines, strict=False))
    np.testing.assert_allclose(lines["lightgcn"].get_xydata(), [[0.9, 0.6], [0.8, 0.7]])
    styles = [lines[model].get_linestyle() for model in ("gfcf", "gat", "lightgcn", "bprmf")]
    assert styles == [":", "-.", "--", "-"]


def test_kiviat_puts_the_best_of_each_spoke_outermost(tmp_path):
    figure = plots.kiviat(findings())
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    radii = {name: np.hypot(*lines[name].get_data())[:3] for name in ("BPRMF", "GAT-CF", "GFCF")}
    np.testing.assert_allclose(radii["BPRMF"], plots.HUB)
    assert (radii["GAT-CF"][0], radii["GFCF"][2]) == pytest.approx((1, 1))


def test_correlations_weigh_models_equally(tmp_path):
    matrix, trials = findings().correlations()
    repeated = [POINTS[place][5:] for place in (1, 2, 3, 3, 5, 5, 6, 6, 7, 7)]
    objectives = ["ndcg", "aplt", "umad"]
    np.testing.assert_allclose(
        matrix.loc[objectives, objectives], np.corrcoef(repeated, rowvar=False)
    )
    assert trials == 6


@pytest.mark.filterwarnings("error")
def test_a_run_with_no_eligible_point_is_still_drawn(tmp_path):
    found = findings(POINTS[4:5])
    page = tables.page(found)
    assert "| explicit/weighted | GAT-CF | 0 | – | – |" in page
    assert "<b>" not in page
    for draw in plots.kiviat, plots.fronts, plots.correlations:
        draw(found).draw_without_rendering()


def test_a_small_audit_covers_every_model_and_writes_every_artefact(tmp_path):
    folder = tmp_path / "run"
    plan = plan_for(trials="12", set=["epochs=2", "dim=16"], out=folder)
    record = RunFolder(plan)
    result = drive(plan, folder)
    files = record.write(result)

    assert sorted(trial.model for trial in result.having("complete")) == sorted(AUDITED)
    assert {point.strength for _, point in result.rows()} == {0}
    page = (folder / "audit.md").read_text(encoding="utf-8")
    assert all(f"| {entry.label} | 1 |" in page for entry in AUDITED.values())
    (gfcf,) = (point for trial, point in result.rows() if trial.model == "gfcf")
    cells = pd.read_csv(folder / "audit-models.csv").query("row == 'GFCF'")
    assert cells["test"].tolist() == pytest.approx([gfcf.test[name] for name in METRICS])
    pictures = [path for path in files if path.match("audit-*.png")]
    assert [imread(path).std() > 0.05 for path in pictures] == [True] * 3
