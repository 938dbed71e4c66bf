"""The dense algebra of a ridge filter."""

import torch
from scipy.linalg import lapack
from scipy.sparse import csr_array
from torch import Tensor

from tuner_models import ops

BLOCK = 1 << 21  # entries of a temporary block of rows


def _row_blocks(rows: int, columns: int) -> list[slice]:
    step = max(1, BLOCK // columns)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def scaled_inverse(wide: csr_array, penalty: float, device: str) -> Tensor:
    """λ (X Xᵀ + λ I)^-1 for X = `wide`. The ridge filter among X's rows is I minus this."""
    side = wide.shape[0]
    rows, columns = (ops.Sparse.from_scipy(m, device) for m in (wide / penalty, wide.T.tocsr()))
    gram = torch.empty(side, side, device=device)
    for block in _row_blocks(side, side):
        gram[block] = ops.matmul(rows[block], columns)
    gram.diagonal().add_(1)
    # The transposed view is in LAPACK's order, so both steps work in place.
    if gram.is_cpu and torch.get_num_threads() == 1:
        _invert_with_scipy(gram)
    else:
        torch.linalg.cholesky(gram.T, out=gram.T)
        torch.cholesky_inverse(gram.T, out=gram.T)
    return gram


def _invert_with_scipy(gram: Tensor) -> None:
    """On one thread of an AMD processor, its LAPACK is half again as fast as torch's."""
    factor, failed = lapack.spotrf(gram.numpy().T, clean=False, overwrite_a=True)
    if failed or lapack.spotri(factor, overwrite_c=True)[1]:
        raise ArithmeticError("the Gram matrix is singular within rounding; raise l2")
    for block in _row_blocks(*gram.shape):  # only the lower triangle was written
        square = gram[block, block].tril_()
        square += square.tril(-1).T
        gram[block, block.stop :] = gram[block.stop :, block].T


def multiply_in_place(factors: list[ops.Sparse], matrix: Tensor) -> None:
    """Multiply `matrix` from the left by each of the factors in turn."""
    for block in _row_blocks(len(matrix), max(factors[0].shape)):
        product = matrix[:, block]
        for factor in factors:
            product = ops.matmul(factor, product)
        matrix[:, block] = product


def quadratic_forms(matrix: Tensor, wide: csr_array) -> Tensor:
    """xᵀ · matrix · x for each column x of `wide`."""
    device = str(matrix.device)
    columns = ops.Sparse.from_scipy(wide, device)
    forms = torch.zeros(wide.shape[1], device=device)
    for block in _row_blocks(*wide.shape):
        entries = wide[block].tocoo()
        row, column = (torch.as_tensor(at, device=device).long() for at in entries.coords)
        product = ops.matmul(matrix[block], columns)[row, column]
        forms.index_add_(0, column, product * ops.dense(entries.data, device))
    return forms


def prune_graph(graph: Tensor, share: float) -> int:
    """Zero the diagonal, then what is under `share` of its row's largest size. Counts the rest."""
    graph.fill_diagonal_(0)
    edges = 0
    for block in _row_blocks(*graph.shape):
        size = graph[block].abs()
        kept = size > share * size.amax(dim=1, keepdim=True)
        graph[block] *= kept
        edges += int(kept.count_nonzero())
    return edges
