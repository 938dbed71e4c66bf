import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from tuner.report import plots, tables
from tuner.results.columns import as_csv, columns
from tuner.results.front import extended, point_to_observe
from tuner.results.goal import Goal
from tuner.results.point import BASELINE, Point, Row, Trial
from tuner.results.result import Result

NAMES = ("ndcg", "umad", "aplt", "sparsity")
GOAL = Goal.parse(NAMES[:2], [], 20)


def trial(*rows, number=0, model="toy", params=None):
    values = [dict(zip(NAMES, row, strict=False)) for row in rows]
    points = tuple(Point(0, val, val) for val in values)
    return Trial(number, model, params or {}, "complete", 0.0, 1.0, points)


def pairs(front):
    return [(row.point.val["ndcg"], row.point.val["umad"]) for row in front]


rows = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=5)


@given(st.lists(rows, min_size=1, max_size=5))
def test_the_front_is_the_feasible_points_that_nothing_dominates(trials):
    goal, front = Goal.parse(NAMES[:2], ["ndcg<=5"], 20), ()
    for each in trials:
        front = extended(goal, front, trial(*each))
    feasible = {row for each in trials for row in each if row[0] <= 5}
    beaten = {a for a in feasible for b in feasible if a != b and b[0] >= a[0] and b[1] <= a[1]}
    assert pairs(front) == sorted(feasible - beaten, reverse=True)


@pytest.mark.parametrize(
    ("require", "points", "told"),
    [
        ([], [(0.21, 0.2), (0.7, 0.3), (0.1, 0.9)], 1),  # adds most
        ([], [(0.1, 0.9), (0.79, 0.81), (0.1, 0.5)], 1),  # least dominated
        (["umad<=0.25"], [(0.21, 0.2), (0.7, 0.3)], 0),  # feasible
        (["ndcg>=0.9"], [(0.21, 0.2), (0.7, 0.9)], 1),  # nearest to feasible
    ],
)
@pytest.mark.parametrize("unit", [1, 1000])
def test_the_point_that_is_told(require, points, told, unit):
    goal = Goal.parse(
        NAMES[:2], [f"{text}e3" if unit > 1 and "umad" in text else text for text in require], 20
    )
    front = extended(GOAL, (), trial((0.8, 0.8 * unit), (0.2, 0.2 * unit)))
    offered = trial(*[(ndcg, umad * unit) for ndcg, umad in points]).points
    assert point_to_observe(goal, front, offered) is offered[told]


def result_of(goal, *rows, **details):
    only, baseline = trial(*rows, **details), trial((0.1, 0.1, 0.0), number=BASELINE)
    return Result(goal, (only,), extended(goal, (), only), Row(baseline, baseline.points[0]))


def test_a_long_front_is_thinned_evenly_and_keeps_its_ends():
    crowded = [(0.1 + x / 1000, x / 1000) for x in range(50)]
    result = result_of(
        GOAL, *crowded, (0.5, 0.5), (1, 1), (0, -1)
    )  # the last is under the baseline
    assert pairs(tables.thinned(result, 3)) == [(1, 1), (0.5, 0.5), (0.1, 0)]


def test_csv_has_the_fixed_columns_and_no_formulas():
    result = result_of(GOAL, (0.5, 0.25), params={"kind": "=1+1", "shift": -1, "text": 'a,"b'})
    text = as_csv(columns(GOAL, result.front), result.front)
    header, row = csv.reader(io.StringIO(text))
    assert ",".join(header).startswith(
        "trial,model,epoch,val_ndcg,val_umad,test_ndcg,test_umad,strength,"
    )
    assert row[3:5] == ["0.5", "0.25"] and row[-3:] == ["'=1+1", "-1", 'a,"b']


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
@pytest.mark.parametrize("require", [[], ["ndcg>=2"]])
def test_the_plot_shows_the_front_in_colour_whatever_the_names(objectives, require):
    goal = Goal.parse(NAMES[:objectives], require, 20)
    result = result_of(goal, (0.5, 0.2, 0.1, 0.9), (0.3, 0.1, 0.4, 0.9), model="$_{$")
    pixels = imread(io.BytesIO(plots.front_png(result, "$\\oops$", 20)))
    assert ((pixels[..., 2] - pixels[..., 0]) > 0.4).any() == (not require)
