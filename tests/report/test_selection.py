"""What is drawn, against dominance worked out pair by pair."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.runs import NAMES, changed, drawn, fair_run, point, stored, trial, with_today
from tuner.report import selection, summary
from tuner.report.selection import ReportData


def undominated(points, names):
    merits = {tuple(-p.val[n] if n == "umad" else p.val[n] for n in names) for p in points}
    return {
        one
        for one in merits
        if not any(other != one and all(map(float.__ge__, other, one)) for other in merits)
    }


@given(seed=st.integers(0, 999), objectives=st.integers(1, 4), floor=st.sampled_from([0, 0.5]))
def test_a_line_is_the_models_own_feasible_front(tmp_path_factory, seed, objectives, floor):
    trials = drawn(seed=seed)
    run = stored(tmp_path_factory.getbasetemp(), trials, NAMES[:objectives], [f"gini>={floor}"])
    scene = ReportData({"run": run.result}, 20)
    for series in scene.series:
        own = [p for t in trials if t.model == series.name for p in t.points]
        for names, line in series.lines.items():
            expected = undominated([p for p in own if p.val["gini"] >= floor], names)
            assert len(line) == len(expected)
            assert undominated([ref.point for ref in line], names) == expected
    assert sum(len(series.front) for series in scene.series) == len(run.result.front)


def test_test_values_change_nothing_that_is_chosen(tmp_path):
    def chosen(trials):
        scene = ReportData({"run": stored(tmp_path, trials, NAMES[:3]).result}, 20)
        lines = [ref for each in scene.series for line in each.lines.values() for ref in line]
        refs = [*scene.listed, *scene.others, *scene.landmarks, *lines]
        return [(ref.trial.number, ref.place) for ref in refs]

    trials, others = drawn(), drawn(seed=1)
    swapped = [
        replace(
            t,
            points=tuple(replace(p, test=q.test) for p, q in zip(t.points, o.points, strict=True)),
        )
        for t, o in zip(trials, others, strict=True)
    ]
    assert chosen(swapped) == chosen(trials)


def test_thinning_keeps_a_lone_outlier(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MOST_OTHERS", 40)
    far = trial(50, "ease", [point({"ndcg": -3.0, "aplt": 0.1})])
    scene = ReportData({"run": stored(tmp_path, [*drawn(50, 10), far]).result}, 20)
    assert 20 < len(scene.others) <= 40
    assert far in {ref.trial for ref in scene.others}


def test_the_table_of_models_has_each_ones_best_and_its_own_hypervolume(tmp_path):
    def at(ndcg, aplt):
        return point({"ndcg": ndcg, "aplt": aplt})

    trials = [
        trial(0, "gfcf", [at(0.3, 0.3)]),
        trial(1, "ease", [at(0.5, 0.2), at(0.1, 0.1)]),
        trial(2, "ease", [at(0.4, 0.5)]),
    ]
    scene = ReportData({"run": stored(tmp_path, trials).result}, 20)
    table = summary.model_table(scene, "val")
    assert table.titles == ["Trials", "On the front", "Hypervolume", "nDCG@20", "APLT@20"]
    assert [[*line.names, *(cell.text for cell in line.cells)] for line in table.lines] == [
        ["ease", "2", "2", "0.2200", "0.5000", "0.2000"],  # 0.5 × 0.2 + 0.4 × 0.3
        ["gfcf", "1", "0", "0.09000", "0.3000", "0.3000"],
        ["Baseline (popularity)", "", "", "", "0.0400", "0.0400"],
    ]
    assert table.lines[0].cells[-1].interval == "0.1900 to 0.2300"
    on_test = summary.model_table(scene, "test").lines[0].cells[2].text
    assert float(on_test) == pytest.approx(0.22 * 0.9**2)


def test_a_tile_on_test_is_not_called_the_best(tmp_path):
    scene = ReportData({"run": fair_run(tmp_path).result}, 20)
    val, test = (summary.outcomes(scene, part)["run"] for part in ("val", "test"))
    assert val["Best UMAD@20"] == test["UMAD@20 of validation's best"] == "0.0300"
    assert not any(label.startswith("Best") for label in test)


def test_an_interval_that_lacks_its_own_value_is_not_shown(tmp_path):
    old = changed(point({"ndcg": 0.5, "umad": 0.0004}), bounds={"low_val_umad": 0.002})
    run = stored(tmp_path, [trial(0, "ease", [old])], ("ndcg", "umad"))
    line = summary.front_table(ReportData({"run": run.result}, 20), "val").lines[0]
    assert line.cells[-2:] == [("0.5000", "0.4900 to 0.5300"), ("0.0004", "")]


def test_compared_runs_share_a_baseline_only_if_it_is_the_same(tmp_path):
    run = stored(tmp_path, drawn())
    others = {"a": None, "b": None, "c": {"ndcg": 0.2, "aplt": 0.2}}
    scene = ReportData({name: with_today(run, x).result for name, x in others.items()}, 20)
    names = ["Baseline (popularity)", "Baseline (today, a)", "Baseline (today, c)"]
    assert list(scene.baselines.values()) == names
