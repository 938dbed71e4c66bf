"""Plots and tables for papers."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.runs import NAMES, ODD, drawn, fair_run, odd_run, point, stored, trial
from tuner.report import fonts, latex, paper, plots
from tuner.report.page import report_data


@given(st.text(st.sampled_from('\\{}$&#^_%~<>|"`[]*-\n\x00 aé')))
def test_no_character_that_latex_acts_on_is_left(text):
    safe = r"\\[#$%&_{}]|\\text[a-z]+\{\}|\\texttt\{\\char\d+\}|\{[\[\]*]\}|-\{\}|[ aé]"
    pieces = re.findall(safe, escaped := latex.escape(text))
    assert "".join(pieces) == escaped and len(pieces) == len(text)


def test_the_table_is_chosen_on_validation_and_gives_test(tmp_path):
    points = [point({"ndcg": 0.5, "umad": 0.2}), point({"ndcg": 0.4, "umad": 0.3}, strength=1)]
    run = stored(tmp_path, [trial(7, "my_net", points)], ("ndcg", "umad"))
    text = latex.tables(report_data({"run": run}), "R&D")["front"]
    header, best, intervals, baseline, _ = (
        line for line in text.splitlines() if line.endswith(r"\\")
    )
    assert header == r"Model & Trial & nDCG@20 $\uparrow$ & UMAD@20 $\downarrow$ \\"
    assert best.startswith(r"my\_net & 7 & 0.4500 & 0.1800")
    assert intervals.startswith(r" &  & {\scriptsize 0.4400 to 0.4800} &")
    assert baseline.startswith("Baseline (popularity) &  & 0.0360")
    assert r"on R\&D. Chosen on validation and measured on test." in text


@pytest.mark.parametrize("part", ["val", "test"])
def test_the_plot_has_the_front_where_its_values_are(tmp_path, part):
    run = stored(tmp_path, drawn())
    (axes,) = plots.fronts(report_data({"run": run}), part).axes
    large = [each.get_offsets() for each in axes.collections if each.get_zorder() == 3]
    values = [getattr(row.point, part) for row in run.result.front]
    assert sorted(np.vstack(large).tolist()) == sorted([v["aplt"], v["ndcg"]] for v in values)


def test_every_file_is_drawn_whatever_the_names(tmp_path):
    runs = {ODD: odd_run(tmp_path)}
    files = dict(paper.paper_files(runs, report_data(runs)))
    absent = {name.partition(".")[0] for name in set(paper.FILES) - files.keys()}
    assert files.keys() < set(paper.FILES) and absent == {"front-refit", "lambda", "baselines"}
    for name, content in files.items():
        assert content.startswith({"png": b"\x89PNG", "pdf": b"%PDF", "tex": b"% Needs"}[name[-3:]])
        assert b"/Type3" not in content


def test_a_name_is_no_formula(tmp_path):
    name = r"_a $\oops$ \$"
    run = stored(tmp_path, drawn(models=(name,)), NAMES[:2])
    figure = plots.fronts(report_data({"run": run}), "val")
    assert plots.encoded(figure, "svg")  # a formula with an unknown command would raise
    assert figure.legends[0].get_texts()[0].get_text().replace(r"\$", "$") == name


def test_a_relative_constraint_lies_at_its_limit_beside_every_baseline(tmp_path):
    report = report_data({"run": fair_run(tmp_path, ["ndcg>=0.9*today"])})
    for part, today in ("val", 0.5), ("test", 0.45):
        figure = plots.fronts(report, part)
        lines = figure.axes[0].lines
        (limit,) = (line for line in lines if line.get_linestyle() == "--")
        assert limit.get_ydata() == pytest.approx([0.9 * today] * 2)
        marks = [line.get_ydata()[0] for line in lines if line.get_zorder() == 4]
        assert marks == pytest.approx([0.08 * today, today])
        assert "Baseline\n(today)" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_tables_give_constraints_groups_and_paired_differences(tmp_path):
    run = fair_run(tmp_path, ["group_ndcg>=0.5*today"])
    run = replace(run, result=replace(run.result, goal=replace(run.result.goal, confidence=0.9)))
    tables = latex.tables(report_data({"run": run}), "shop", groups={"ndcg_group2": "R&D"})
    wanted = r"subject to each group's nDCG@20 $\geq$ 0.5 $\times$ today, with 90\% confidence."
    assert len(tables) == 4 and all(wanted in text for text in tables.values())
    assert all("Baseline (today)" in tables[name] for name in ("front", "models", "groups"))
    assert r"R\&D \\" in tables["groups"] and r"ease & 1 & 0.4900 \\" in tables["groups"]
    assert "today & ease & 0 & 0 & +0.1500 & $-$0.3500" in tables["baselines"]
    assert r"{\scriptsize +0.1400 to +0.1700}" in tables["baselines"]


def test_a_study_of_lambda_has_its_columns_and_its_figure(tmp_path):
    facts = {"lam": 0.0025, "edges": 12345, "fit_cost": 2.0, "train_rmse": 0.9}
    only = replace(point({"rmse": 0.03, "sparsity": 0.5}), epoch=3, facts=facts)
    runs = {
        "run": stored(tmp_path, [trial(0, "vnn", [only], graph="precision")], ("rmse", "sparsity"))
    }
    text = latex.tables(report := report_data(runs), "shop")["front"]
    assert r"Epoch & $\lambda$ & Edges" in text and "vnn & 3 & 0.0025 & 12345 &" in text
    assert "lambda" in dict(paper._figures(list(runs.values()), report))


def test_a_name_in_another_script_has_no_missing_glyph(tmp_path):
    assert fonts.legible("の") == "の"  # matplotlib ships it, in a font other than its default
    run = stored(tmp_path, drawn(2, models=("常连の",)))
    with warnings.catch_warnings(action="error"):
        assert plots.front_png(run.result, "商店", 20)
