"""Plots and tables for papers."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.runs import NAMES, ODD, drawn, odd_run, point, stored, trial
from tuner.report import latex, paper, plots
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
    header, best, baseline = (line for line in text.splitlines() if line.endswith(r"\\"))
    assert header == r"Model & Trial & nDCG@20 $\uparrow$ & UMAD@20 $\downarrow$ \\"
    assert best.startswith(r"my\_net & 7 & 0.4500{\scriptsize$\,\pm$0.0200} & 0.1800")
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
    assert files.keys() == set(paper.FILES)
    for name, content in files.items():
        assert content.startswith({"png": b"\x89PNG", "pdf": b"%PDF", "tex": b"% Needs"}[name[-3:]])
        assert b"/Type3" not in content


def test_a_name_is_no_formula(tmp_path):
    name = r"_a $\oops$ \$"
    run = stored(tmp_path, drawn(models=(name,)), NAMES[:2])
    figure = plots.fronts(report_data({"run": run}), "val")
    assert plots.encoded(figure, "svg")  # a formula with an unknown command would raise
    assert figure.legends[0].get_texts()[0].get_text().replace(r"\$", "$") == name
