"""The page as a file: what it holds for every kind of run."""

import html
import shlex

import pytest

from tests.report.runs import NAMES, ODD, body_of, drawn, failed, odd_run, payload_of, stored
from tuner.report.page import write_page


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_each_point_leads_back_to_its_trial_and_place(tmp_path, objectives):
    run = stored(tmp_path, trials := drawn(), NAMES[:objectives])
    data = payload_of(write_page(run))
    named = []
    for shown in data["points"]:
        number = data["trials"][shown["trial"]]["number"]
        point = trials[number].points[shown["place"]] if number >= 0 else run.result.baseline.point
        named.append(point)
        for part in "val", "test":
            values = [getattr(point, part)[key] for key in data["keys"]]
            assert shown[part] == pytest.approx(values, rel=1e-5)
    front = [named[at] for series in data["series"] for at in series["front"]]
    assert sorted(map(id, front)) == sorted(id(row.point) for row in run.result.front)
    assert named[data["listed"][0]] is run.result.front[0].point
    assert data["groups"] == [["ndcg_group1", "a"], ["ndcg_group2", "b"]]


def test_a_large_run_keeps_its_whole_front_on_a_small_page(tmp_path):
    run = stored(tmp_path, drawn(200, 100, detailed=False), NAMES)
    page = write_page(run)
    data = payload_of(page)
    assert sum(len(series["front"]) for series in data["series"]) == len(run.result.front)
    assert len(data["points"]) < 2000
    assert page.stat().st_size < 6e6


def test_an_empty_front_shows_the_nearest_points_and_says_why(tmp_path):
    trials = drawn()
    page = write_page(stored(tmp_path, trials, require=["ndcg>=2"]))
    data = payload_of(page)
    nearest = data["points"][data["listed"][0]]
    assert nearest["val"][0] == pytest.approx(max(p.val["ndcg"] for t in trials for p in t.points))
    assert nearest["misses"] == ["nDCG@20 ≥ 2"]
    assert "No point meets nDCG@20 ≥ 2" in body_of(page)


def test_failures_are_grouped_by_their_cause(tmp_path):
    errors = ["in a\nMemoryError", "in b\nKeyError: 1\n", "in c\nMemoryError"]
    body = body_of(
        write_page(stored(tmp_path, [failed(n, "gat", e) for n, e in enumerate(errors)]))
    )
    assert "No trial completed" in body and 'id="front"' not in body
    assert body.index("2 trials: MemoryError") < body.index("1 trial: KeyError: 1")


def test_a_run_with_no_trial_still_has_its_protocol(tmp_path):
    body = body_of(write_page(stored(tmp_path, [])))
    assert "No trial has finished" in body and "9 users, 8 items, 30 interactions" in body


def test_what_a_run_lacks_is_left_out(tmp_path):
    trials = drawn(tested=False, detailed=False)
    page = write_page(stored(tmp_path, trials, groups=()))
    body = body_of(page)
    assert list(payload_of(page)["parts"]) == ["val"] and 'id="front"' in body
    assert not [
        text for text in ('id="part"', 'id="groups"', 'id="bands"', "bootstrap") if text in body
    ]


def test_ratings_have_no_cut_off_and_a_baseline_no_sparsity(tmp_path):
    names = ("rmse", "sparsity")
    data = payload_of(write_page(stored(tmp_path, drawn(names=names, detailed=False), names)))
    assert [each["axis"] for each in data["metrics"]] == [
        "RMSE (lower is better)",
        "sparsity (higher is better)",
    ]
    assert data["points"][data["baselines"][0][0]]["val"] == [0.04, None]


def test_the_notes_give_away_no_folder_and_no_row(tmp_path):
    run = stored(tmp_path, [])
    split = "Split (70/10/20 per user, at random): 30 train pairs."
    run.record["data"]["notes"] = [
        "Read /home/me/my data/shop.csv: 50 interactions.",
        "  First row that lacks a user, item: line 3.",
        split,
        "../me/groups.csv: 2 groups: a/b (4), c (5).",
    ]
    body = body_of(write_page(run))
    assert f"Read shop.csv: 50 interactions.\n{split}\ngroups.csv: 2 groups: a/b (4)" in body
    assert "<td>70/10/20 per user, at random</td>" in body


def test_names_stay_text(tmp_path):
    page = write_page(odd_run(tmp_path))
    body = body_of(page)
    assert "<b>x" not in page.read_text("utf-8") and body.rstrip().endswith("hidden></div>")
    assert f"<h1>{ODD}</h1>" in html.unescape(body)
    assert ODD in [series["name"] for series in payload_of(page)["series"]]


@pytest.mark.parametrize("name", ["my run's $(date); x", "--out"])
def test_the_folder_is_one_argument_of_a_shell(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (folder,) = shlex.split(payload_of(write_page(stored(name, drawn())))["runs"][0]["folder"])
    assert not folder.startswith("-") and (tmp_path / folder).samefile(name)
