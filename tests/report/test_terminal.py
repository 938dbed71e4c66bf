"""What is said of the front in the terminal, which the page says in the same words."""

from dataclasses import replace

import pytest
from rich.console import Console

from tests.report.runs import ODD, changed, fair_run, point, stored, trial
from tuner.report.terminal import TerminalReport
from tuner.report.verdict import NO_GAP, Verdicts
from tuner.results.point import Row

GROUPS = {"ndcg_group1": "loyal", "ndcg_group2": "new"}


def printed(run, masked=False):
    console = Console(width=80, markup=False)
    with console.capture() as captured:
        for block in TerminalReport(run.result, 20, run.record["groups"], masked, 80).blocks():
            console.print(block, soft_wrap=isinstance(block, str))
    return captured.get()


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_it_says_what_held_and_how_each_group_fares(tmp_path):
    text = printed(fair_run(tmp_path))
    assert "Held on test: 2 of the front's 3 points." in text
    assert "point 2. It did not hold on test: nDCG@20 fell from 0.4800 to 0.3000." in text
    first, fairest = (line for line in text.splitlines() if "served worst on test is “new”" in line)
    assert "only by lowering groups" in fairest and "lowering" not in first
    assert "larger than chance explains" in first and NO_GAP not in text
    lines = rows(text)
    assert "trial point umad floor loyal new" in lines and "today 0.4500 *0.2250 0.4500" in lines
    assert "new -0.0100 +0.0400 +0.0400" in lines  # against the most accurate and both baselines
    assert any(line.startswith("0 0 +0.1500 (+0.1400 to +0.1700)") for line in lines)


def test_it_says_when_there_is_no_gap(tmp_path):
    text = printed(fair_run(tmp_path, floor=0.2))
    assert f"\n{NO_GAP}\n" in text and "lowest validation UMAD" not in text


def test_a_gain_for_the_worst_served_is_not_called_lowering(tmp_path):
    result = fair_run(tmp_path).result
    verdicts, row = Verdicts(result, 20, GROUPS, False), result.front[1]
    assert verdicts.lowers_groups(row, "test")
    raised = Row(row.trial, changed(row.point, test={"ndcg_group2": 0.51}))
    assert not verdicts.lowers_groups(raised, "test")


@pytest.mark.parametrize(
    ("require", "test", "said"),
    [
        ((), {"ndcg": 0.9}, "It held"),
        ((), {"ndcg": 0.575}, "It held"),  # within 5%
        ((), {"aplt": 0.08}, "It held"),  # within chance
        ((), {"aplt": 0.06}, "APLT@20 fell from 0.1000 to 0.0600"),
        ((), {"umad": 0.25}, "UMAD@20 rose from 0.2000 to 0.2500"),
        (("ndcg>=0.59",), {"ndcg": 0.58}, "misses nDCG@20 ≥ 0.59, with 0.5800 against 0.5900"),
        (("group_ndcg>=today",), {"ndcg_group2": 0.46}, "and it meets the constraints"),
        (("group_ndcg>=today",), {"ndcg_group2": 0.44}, "“new”, with 0.4400 against 0.4500"),
    ],
)
def test_what_it_takes_to_hold(tmp_path, require, test, said):
    result = fair_run(tmp_path, require).result
    row = Row(result.front[0].trial, changed(result.front[0].point, test=test))
    ends = {
        f"{end}_test_{name}": value + offset
        for name, value in test.items()
        for end, offset in (("low", -0.02), ("high", 0.02))
    }
    row = Row(row.trial, changed(row.point, bounds=ends))
    assert said in Verdicts(result, 20, GROUPS, False).on_test(row)


@pytest.mark.parametrize(("masked", "held"), [(True, 3), (False, 2)])
def test_a_refit_is_quoted_and_judged_only_under_the_masks_of_test(tmp_path, masked, held):
    run = fair_run(tmp_path)
    refits = {str(row.place): row.point.val | {"aplt": 0.7777} for row in run.result.front}
    text = printed(replace(run, result=run.result.with_refits({"0": refits})), masked)
    assert f"Held on test: {held} of" in text and "0.7777" in text
    assert ("Quote them" in text) == ("by user group on test after refit" in text) == masked


def test_many_metrics_lose_no_column_and_wrap_no_name(tmp_path):
    names = ("ndcg", "aplt", "gini", "coverage", "recall", "precision", "entropy")
    good = point(dict.fromkeys(names, 0.5) | {"coverage": 1637.0})
    poor = point(dict.fromkeys(names, 0.9) | {"ndcg": 0.0123})
    trials = [trial(0, "a_model_with_a_long_name", [good, poor])]
    run = stored(tmp_path, trials, names[:4], [f"{name}>=0.1" for name in names[4:]])
    text = printed(run)
    tables = text.count("a_model_with_a_long_name")
    assert tables > 1 and tables == text.count("baseline  popularity")
    assert all(text.count(f" {name} ") + text.count(f" {name}\n") >= 2 for name in names[1:4])
    assert sum(x.count("0.4500") for x in rows(text) if x.startswith("0 a_")) == 6
    assert "1,637" in text and "1,637.0" not in text
    assert "0.0123" not in text and "less accurate than popularity: 1 point." in text


def test_a_run_by_time_shows_its_weighting_and_keeps_its_second_baselines_refit(tmp_path):
    values = {"ndcg": 0.5, "aplt": 0.5}
    only = replace(point(values), weighting={"trend_power": 0.75}, refit=values)
    run = stored(tmp_path, [trial(0, "ease", [only])])
    low = replace(point({"ndcg": 0.1, "aplt": 0.1}), refit={"ndcg": 0.1234})
    own = [
        trial(-1, "trending", [point({"ndcg": 0.2, "aplt": 0.1})]),
        trial(-2, "popularity", [low]),
    ]
    text = printed(replace(run, result=run.result.with_baselines(own)), masked=True)
    assert "trend_" in text and "0.75" in text and "0.1234" in text and "paired" not in text


def test_a_label_stays_text(tmp_path):
    text = printed(fair_run(tmp_path, groups=("[bold]x\x1b[2J", ODD[:9])))
    assert r"[bold]x\x1b[2J" in text and "\x1b" not in text
