import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.report.selection import ReportData
from tuner.results.goal import Goal
from tuner.results.point import BASELINE, Point, Trial
from tuner.results.result import Result

GOAL = Goal(("ndcg", "umad"))


def trial(number, ndcg, umad):
    values = {"ndcg": ndcg, "umad": umad}
    return Trial(number, "ease", {}, "complete", 0.0, 1.0, (Point(0, values, values),))


def run(*points):
    result = Result(GOAL).with_baselines([trial(BASELINE, 0.1, 0.02)])
    for number, point in enumerate(points):
        result = result.with_finished(trial(number, *point), number)
    return result


def test_umad_counts_on_its_own_scale():
    fair, unfair = run((0.2, 0.01)), run((0.2, 0.085))
    assert fair.reference == unfair.reference == (0, 0.1)
    assert [fair.hypervolume(), unfair.hypervolume()] == pytest.approx([0.2 * 0.09, 0.2 * 0.015])


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0, 1)), min_size=1, max_size=8))
def test_every_point_of_a_front_is_inside_the_reference_and_its_history_only_rises(points):
    result = run(*points)
    assert all(row.point.val["umad"] < result.reference[1] for row in result.front)
    expected = moocore.hypervolume(np.array(points), result.reference, maximise=[True, False])
    volumes = [mark.hypervolume for mark in result.history_from(result.reference)]
    assert result.hypervolume() == volumes[-1] == pytest.approx(expected)
    assert (np.diff(volumes) >= -1e-12).all()


def test_runs_are_compared_from_one_reference():
    near, far = run((0.2, 0.05)), run((0.2, 0.15))
    scene = ReportData({"near": near, "far": far}, 20)
    assert near.reference != far.reference == scene.reference == (0, 0.2)
    assert [scene.progress[name][-1][1] for name in ("near", "far")] == pytest.approx([0.03, 0.01])
