"""The truncated SVD, on the graphs that make one ambiguous."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from tests.closed_forms.dense import interactions, singular_vectors
from tuner_models.base import Context
from tuner_models.cache import Cache
from tuner_models.graph import spectrum

PATH = np.array([[1.0, 1, 0], [0, 1, 1]])  # squared singular values 1 and 1/2


def basis_of(pairs, rank, **context):
    return spectrum.item_basis(csr_array(pairs, dtype=np.float32), rank, Context(**context))


def assert_same_subspace(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=5e-4)


@pytest.fixture(params=["dense", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(spectrum, "DENSE_SIDE", 0)


@pytest.mark.parametrize("shape", [(400, 600), (600, 400)])
@pytest.mark.parametrize("mean", [3, 40])
def test_matches_lapack_with_many_components(solver, shape, mean):
    pairs = block_diag(interactions(*shape, mean), *[PATH] * 5)
    assert_same_subspace(basis_of(pairs, 50), singular_vectors(pairs)[1][:, :50])


def test_larger_components_come_first():
    basis = basis_of(block_diag(np.ones((1, 2)), np.ones((2, 3)), PATH), 2)
    expected = [[0, 0, 1 / 3, 1 / 3, 1 / 3, 0, 0, 0], [0, 0, 0, 0, 0, 1 / 4, 1 / 2, 1 / 4]]
    np.testing.assert_allclose(basis.T**2, expected, atol=1e-6)


def test_a_repeated_value_is_kept_or_left_out_whole():
    pairs = block_diag(*[PATH] * 4)
    assert [basis_of(pairs, rank).shape[1] for rank in (4, 5, 7, 8, 20)] == [4, 4, 4, 8, 8]


def test_a_matrix_of_lower_rank_than_asked(solver):
    pairs = np.tile(interactions(20, 500, 60), (20, 1))
    assert_same_subspace(basis_of(pairs, 60), singular_vectors(pairs)[1][:, :19])


def test_a_repeated_value_wider_than_the_block(solver):
    star = np.hstack([np.ones((400, 1)), np.eye(400), np.eye(400)])
    assert_same_subspace(basis_of(star, 30), singular_vectors(star)[1][:, :1])


def test_the_result_does_not_depend_on_the_cache(solver, tmp_path):
    pairs, cache = interactions(400, 600), Cache(tmp_path)
    for rank in (100, 40, 10):
        np.testing.assert_array_equal(basis_of(pairs, rank, cache=cache), basis_of(pairs, rank))
    assert len(list(tmp_path.glob("*.safetensors"))) == 2


def test_cuda_finds_the_same_subspace(solver, cuda):
    pairs = block_diag(interactions(400, 600, 3), *[PATH] * 5)
    assert_same_subspace(basis_of(pairs, 50, device=cuda), basis_of(pairs, 50))
