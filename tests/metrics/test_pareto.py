from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tuner_metrics import pareto


@st.composite
def problems(draw):
    """Whole-number costs, so that ties are common and volumes can be counted cell by cell."""
    maximise = draw(st.lists(st.booleans(), min_size=1, max_size=4))
    shape = (draw(st.integers(0, 12)), len(maximise))
    costs = draw(arrays(int, shape, elements=st.integers(0, 5), fill=st.nothing()))
    return costs, np.where(maximise, -1, 1), maximise


def cells(costs):
    corners = product(range(4), repeat=costs.shape[1])
    return sum((costs <= corner).all(1).any() for corner in corners)


@given(problems())
def test_fronts_and_ranks_match_the_definition(problem):
    costs, signs, maximise = problem
    beats = (costs[:, None] <= costs).all(2) & (costs[:, None] < costs).any(2)
    expected = np.zeros(len(costs), dtype=int)
    for point in np.argsort(costs.sum(1)):
        expected[point] = expected[beats[:, point]].max(initial=-1) + 1
    repeats = np.triu((costs[:, None] == costs).all(2), 1).any(0)
    values = costs * signs
    assert np.array_equal(pareto.rank(values, maximise), expected)
    assert np.array_equal(pareto.front(values, maximise, keep_ties=True), expected == 0)
    assert np.array_equal(pareto.front(values, maximise), (expected == 0) & ~repeats)


@given(problems(), st.integers(0, 12))
def test_volumes_match_counted_cells(problem, n_known):
    costs, signs, maximise = problem
    known = costs[:n_known]
    gains = [cells(np.vstack([known, point])) - cells(known) for point in costs]
    assert pareto.hypervolume(costs * signs, maximise, 4 * signs) == cells(costs)
    assert pareto.gain(costs * signs, known * signs, maximise, 4 * signs).tolist() == gains


def test_nan_is_refused():
    with pytest.raises(ValueError, match="finite"):
        pareto.front([[1.0, np.nan]], [True, True])
