import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.errors import InputError
from tuner.export.choice import choose, conditions_of
from tuner.results.goal import Goal
from tuner.results.point import Point, Trial
from tuner.results.result import Result


def result_of(trials, objectives=("ndcg", "aplt"), require=()):
    """Test values are the reverse of validation's, so reading them would show."""
    made = [
        Trial(
            number,
            "ease",
            {},
            "complete",
            0.0,
            1.0,
            tuple(Point(0, val, {k: -v for k, v in val.items()}) for val in points),
        )
        for number, points in enumerate(trials)
    ]
    return Result(Goal.parse(objectives, require, 20), tuple(made))


def chosen(result, *require, **named):
    row = choose(result, conditions_of(require, 20), **named)
    return row.trial.number, row.place


TRIALS = [
    [{"ndcg": 0.5, "aplt": 0.1, "umad": 0.3}, {"ndcg": 0.3, "aplt": 0.4, "umad": 0.2}],
    [{"ndcg": 0.2, "aplt": 0.35, "umad": 0.1}, {"ndcg": 0.4, "aplt": 0.2, "umad": math.nan}],
]
shares = st.sampled_from([0.0, 0.25, 0.5, 0.75, 1.0])
points = st.fixed_dictionaries({"ndcg": shares, "aplt": shares})


@given(st.lists(st.lists(points, min_size=1, max_size=4), min_size=1, max_size=4), shares)
def test_nothing_feasible_beats_the_choice(trials, bound):
    feasible = [(p["ndcg"], p["aplt"]) for trial in trials for p in trial if p["aplt"] >= bound]
    if not feasible:
        with pytest.raises(InputError, match="No point meets"):
            chosen(result_of(trials), f"aplt>={bound}")
        return
    trial, index = chosen(result_of(trials), f"aplt>={bound}")
    assert (trials[trial][index]["ndcg"], trials[trial][index]["aplt"]) == max(feasible)


def test_a_condition_may_lead_off_the_front_and_nan_meets_none():
    assert chosen(result_of(TRIALS), "umad<=0.15") == (1, 0)


def test_a_minimised_objective_and_a_spelt_out_cutoff():
    result = result_of([TRIALS[0]], objectives=("umad", "ndcg"))
    assert chosen(result) == (0, 1)
    assert chosen(result, "NDCG@20>=0.4") == (0, 0)


def test_the_runs_constraints_bind_unless_the_point_is_named():
    result = result_of(TRIALS, require=["aplt>=0.3"])
    assert chosen(result) == (0, 1)
    assert chosen(result, trial=1) == (1, 0)
    assert chosen(result, trial=1, point=1) == (1, 1)


@pytest.mark.parametrize(
    ("require", "named", "message"),
    [
        (["aplt>=0.9"], {}, "nearest has aplt 0.4.*--trial 0 --point 1"),
        (["aplt@5>=0.1"], {}, "did not measure aplt@5"),
        (["aplt>=0.3"], {"trial": 0, "point": 0}, "No point named meets"),
        ([], {"trial": 7}, "--trial 7"),
        ([], {"trial": 0, "point": 2}, "points 0 to 1"),
    ],
)
def test_refusals(require, named, message):
    with pytest.raises(InputError, match=message):
        chosen(result_of(TRIALS), *require, **named)
