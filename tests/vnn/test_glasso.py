import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import covariance as estimators

from benchmarks.glasso import covariances, objective
from tuner_models.vnn.glasso import NotConverged, graphical_lasso


def sample_covariance(seed, samples, size):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(samples, size)) + rng.normal(size=(samples, 1))
    return np.cov(x * rng.uniform(0.3, 3, size), rowvar=False, bias=True)


def largest_entry(covariance):
    return np.abs(covariance - np.diag(covariance.diagonal())).max()


def assert_optimal(covariance, lam, solution):
    """The optimality conditions, from the returned matrix alone."""
    precision = solution.precision.toarray()
    np.testing.assert_array_equal(precision, precision.T)
    assert np.linalg.eigvalsh(precision)[0] > 0
    assert 0 <= solution.gap <= 1e-7 * len(covariance)
    slope = np.linalg.inv(precision) - covariance
    assert solution.misfit == pytest.approx(np.linalg.norm(slope), rel=0.01)
    expected = np.where(precision != 0, lam * np.sign(precision), slope.clip(-lam, lam))
    np.fill_diagonal(expected, 0)
    deviations = covariance.diagonal() ** 0.5
    assert np.abs((slope - expected) / np.outer(deviations, deviations)).max() < 2e-3


@given(st.integers(0, 999), st.integers(3, 60), st.integers(2, 30), st.floats(0.01, 1.2))
def test_is_optimal_whether_or_not_the_input_is_singular(seed, samples, size, share):
    covariance = sample_covariance(seed, samples, size)
    lam = share * largest_entry(covariance)
    assert_optimal(covariance, lam, graphical_lasso(covariance, lam))


@pytest.mark.parametrize("lam", [0.05, 0.5, 3.0])
def test_agrees_with_scikit_learn_within_its_gap(lam):
    covariance = sample_covariance(0, 200, 20)
    expected = estimators.graphical_lasso(covariance, lam, tol=1e-7, enet_tol=1e-8)[1]
    found = graphical_lasso(covariance, lam)
    precision = found.precision.toarray()
    np.testing.assert_allclose(precision, expected, atol=1e-3)
    above = objective(covariance, precision, lam) - objective(covariance, expected, lam)
    assert above <= found.gap + 1e-12


def test_duplicate_columns():
    twice = [0, 0, 1, 1, 1, 2, 3, 4, 5]
    covariance = sample_covariance(1, 4, 6)[np.ix_(twice, twice)]
    lam = 0.01 * largest_entry(covariance)
    assert_optimal(covariance, lam, graphical_lasso(covariance, lam))


def test_constant_columns_are_left_without_edges():
    covariance = sample_covariance(2, 50, 6)
    precision = graphical_lasso(np.pad(covariance, (1, 0)), 0.1).precision.toarray()
    assert precision[0, 0] > 0
    assert not precision[0, 1:].any()
    np.testing.assert_allclose(
        precision[1:, 1:], graphical_lasso(covariance, 0.1).precision.toarray()
    )
    np.testing.assert_array_equal(
        graphical_lasso(np.zeros((3, 3)), 0.1).precision.toarray(), np.eye(3)
    )


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_units_do_not_matter(unit):
    covariance = sample_covariance(3, 10, 15)
    expected = graphical_lasso(covariance, 0.2).precision.toarray()
    found = graphical_lasso(unit * covariance, unit * 0.2).precision.toarray()
    np.testing.assert_allclose(unit * found, expected, atol=1e-5)


def test_a_warm_start_ends_at_the_same_optimum():
    covariance = sample_covariance(4, 12, 25)
    start = graphical_lasso(covariance, 1.0).precision
    assert_optimal(covariance, 0.2, graphical_lasso(covariance, 0.2, start=start))


def test_an_unconverged_result_is_never_returned():
    with pytest.raises(NotConverged, match="duality gap"):
        graphical_lasso(sample_covariance(5, 10, 30), 0.01, max_sweeps=1)


@pytest.mark.parametrize(("entry", "lam"), [(1.0, 0.0), (np.nan, 0.1), (-1.0, 0.1)])
def test_refuses_bad_input(entry, lam):
    with pytest.raises(ValueError, match="must be"):
        graphical_lasso(np.diag([entry, 1.0]), lam)


def test_converges_on_movielens_where_scikit_learn_raises(shared):
    covariance = covariances(shared / "data" / "ml-100k" / "u.data")["users"]
    assert_optimal(covariance, 0.0005, graphical_lasso(covariance, 0.0005))
