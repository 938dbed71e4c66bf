"""`tuner report`, on folders that the search's own code wrote."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import tuner  # noqa: F401 (a fixture)
from tests.report.runs import body_of, payload_of, point
from tests.search.driving import invoke, plan_for, pretend, toys
from tuner.report import paper
from tuner.search.job import Outcome

# ruff: noqa: F811


WIDE = Outcome(0.0, 1.0, (point({"ndcg": 0.1, "coverage": 9.0}),))


def search(out, work=pretend, **flags):
    flags = {"models": toys("Bowl", "Raises"), "trials": 6} | flags
    return invoke(plan_for(out=out, **flags), work=work).result


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(paper, "_figures", lambda runs, scene: ())


def test_a_crashed_run_is_drawn_after_it_has_moved(tuner):
    result = search("first", name="My shop")
    shutil.move("first", "moved")
    status, output, _ = tuner("report", "moved", "--json")
    written = json.loads(output)
    assert status == 0 and written["page"] == "moved/report.html"
    wanted = {"moved/front.png", "moved/paper/front.tex", "moved/paper/front-test.pdf"}
    assert wanted <= set(written["files"]) and all(map(Path.is_file, map(Path, written["files"])))
    data = payload_of(Path(written["page"]))
    assert data["runs"][0]["folder"] == "moved"
    assert sum(len(series["front"]) for series in data["series"]) == len(result.front)
    assert "Traceback: no luck" in body_of(Path(written["page"]))
    for text in body_of(Path(written["page"])), Path("moved/paper/models.tex").read_text():
        assert "No trial finished for Raises." in text and "My shop" in text


def test_runs_of_one_name_are_compared_and_left_alone(tuner, no_plots):
    results = {"a/run": search("a/run"), "b/run": search("b/run", objectives="ndcg,gini", trials=9)}
    before = sorted(Path().glob("?/run/*"))
    status, output, _ = tuner("report", *results)
    assert status == 0 and "comparison/report.html" in output
    data = payload_of(Path("comparison/report.html"))
    assert {each["name"]: len(each["front"]) for each in data["series"]} == {
        name: len(result.front) for name, result in results.items()
    }
    # The second has other objectives, so its hypervolume means something else.
    assert [bool(run["progress"]) for run in data["runs"]] == [True, False]
    assert sorted(Path().glob("?/run/*")) == before
    Path("comparison/paper/groups.pdf").touch()
    assert tuner("report", *results)[0] == 0 and not Path("comparison/paper/groups.pdf").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"seed": 1}, "--seed 0 against 1"),
        ({"data": "demo:3500"}, "their data"),
        ({"k": 10}, "--k (20 against 10)"),
        ({"protocol": "audit"}, "--protocol (default against audit)"),
        ({"tail": "tail.txt"}, "the content of --tail"),
    ],
)
def test_runs_that_do_not_compare_are_refused_by_name(tuner, flags, named):
    Path("tail.txt").write_text(f"{plan_for().task.split.items[0]}\n")
    search("one", trials=1)
    search("other", trials=1, **flags)
    status, _, errors = tuner("report", "one", "other")
    assert status == 2 and "one and other differ in" in errors and named in errors
    assert not Path("comparison").exists()


def test_a_run_that_lacks_the_first_ones_objective_is_refused(tuner):
    search("one", trials=1, objectives="ndcg,coverage", work=lambda *given: WIDE)
    search("other", trials=1)
    status, _, errors = tuner("report", "one", "other")
    assert status == 2 and "other has points with no coverage" in errors


def test_wrong_input_is_named_and_nothing_is_overwritten(tuner, no_plots):
    search("one", trials=1)
    search("two", trials=1)
    assert tuner("report", "two")[0] == 0
    Path("mine").mkdir()
    Path("mine/report.html").write_text("my own")
    for arguments, named in [
        ((), "--run is needed"),
        (("absent",), "absent/settings.json"),
        (("one", "./one"), "given twice"),
        (tuple("abcdefghijk"), "at most 10"),
        (("one", "--out", "mine"), "mine holds something other"),
        (("one", "--out", "two"), "two holds something other"),
        (("one", "two", "--out", "one"), "one holds something other"),
        (("one", "--out", "mine/report.html/below"), "Cannot write the report"),
    ]:
        status, _, errors = tuner("report", *arguments)
        assert status == 2 and named in errors
    assert Path("mine/report.html").read_text() == "my own"
