"""One small least-squares problem for each row of a sparse matrix, as iALS has."""

import torch
from torch import Tensor

from tuner_models.ops.sparse import Sparse, matmul

TINY = 1e-30


def least_squares(
    own: Tensor, others: Tensor, pairs: Sparse, gram: Tensor, ridges: Tensor, steps: int
) -> None:
    """Move each row x of `own` by conjugate gradients towards the solution of

    (gram + ridge I + Σ v vᵀ) x = Σ v,  summed over the rows v of `others` that `pairs` gives.
    """
    # In the eigenvectors' basis the shared matrix is diagonal, so no step needs a dense product.
    values, basis = (each.float() for each in torch.linalg.eigh(gram.double()))
    x, others = matmul(own, basis), matmul(others, basis)
    if x.is_cpu:
        from tuner_models.ops.cpu.conjugate import solve_rows

        solve_rows(x, others, pairs, values, ridges, steps)
    else:
        solve_together(x, others, pairs, values + ridges[:, None], steps)
    own.copy_(matmul(x, basis.T))


def solve_together(x: Tensor, others: Tensor, pairs: Sparse, diagonals: Tensor, steps: int) -> None:
    """The steps of `cpu.conjugate.solve_rows`, on all rows at once."""
    errors = 1 - pairs.entry_dots(x, others, 1)
    residual = pairs.times(others, errors).sub_(diagonals * x)
    direction, left = residual.clone(), residual.square().sum(1, keepdim=True)
    for _ in range(steps):
        image = pairs.times(others, pairs.entry_dots(direction, others, 1))
        image.addcmul_(diagonals, direction)
        length = left / ((image * direction).sum(1, keepdim=True) + TINY)
        x.addcmul_(length, direction)
        residual.addcmul_(length, image, value=-1)
        before, left = left, residual.square().sum(1, keepdim=True)
        direction.mul_(left / (before + TINY)).add_(residual)
