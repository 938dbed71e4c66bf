"""The graphical lasso (Friedman, Hastie and Tibshirani, 2008), certified by its duality gap.

    minimise  −log det Θ + tr(C Θ) + λ Σ_{i≠j} |Θ_ij|

The dual is to maximise log det W + p, with W within λ of C and equal to it on the diagonal.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import block_diag, csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from tuner_models.vnn.descent import sweep

EXTRA_TURNS = 6


class NotConverged(ArithmeticError):
    """The duality gap did not reach its tolerance."""


@dataclass(frozen=True)
class Solution:
    """A positive-definite precision matrix, whose objective is within `gap` of the optimum."""

    precision: csr_array
    gap: float
    misfit: float  # ‖Θ⁻¹ − C‖, in the Frobenius norm


def graphical_lasso(
    covariance: np.ndarray,
    lam: float,
    *,
    tolerance: float = 1e-7,
    max_sweeps: int = 500,
    start: csr_array | None = None,
) -> Solution:
    """Solve to a gap of `tolerance` per variable, or raise `NotConverged`.

    The covariance may be singular. A constant variable has no finite precision: it is left
    without edges, and given the precision of the variable that varies most. `start` is a
    solution for another λ.
    """
    if not lam > 0:
        raise ValueError(f"lam is {lam}, but must be above 0")
    variances = covariance.diagonal()
    if not np.isfinite(covariance).all() or (variances < 0).any():
        raise ValueError("the covariance must be finite, with no negative variance")

    # Variables that no entry above λ connects are independent in the solution (Mazumder and
    # Hastie, 2012), so each component is a problem of its own.
    _, labels = connected_components(csr_array(np.abs(covariance) > lam), directed=False)
    sizes = np.bincount(labels)
    alone = np.flatnonzero(sizes[labels] == 1)
    filled = np.where(variances > 0, variances, variances.max() or 1.0)
    members, blocks, gap = [alone], [diags_array(1 / filled[alone])], 0.0
    misfit = np.vdot(covariance, covariance) - variances[alone] @ variances[alone]
    for label in np.flatnonzero(sizes > 1):
        nodes = np.flatnonzero(labels == label)
        warm = None if start is None else start[nodes][:, nodes]
        block = covariance[np.ix_(nodes, nodes)]
        misfit -= np.vdot(block, block)
        part = _solve(block, lam, tolerance, max_sweeps, warm)
        misfit += part.misfit**2
        members.append(nodes)
        blocks.append(part.precision)
        gap += part.gap
    place = np.argsort(np.concatenate(members))
    precision = csr_array(block_diag(blocks, format="csr"))[place][:, place]
    return Solution(precision, gap, float(max(misfit, 0)) ** 0.5)


def _solve(
    target: np.ndarray, lam: float, tolerance: float, max_sweeps: int, start: csr_array | None
) -> Solution:
    """One component, rescaled in place to a unit diagonal so that its units cannot matter."""
    scale = target.diagonal() ** -0.5
    np.fill_diagonal(target, 0)
    # Shrinking towards the diagonal by λ is feasible, and definite even if the input is singular.
    shrink = 1 - lam / max(target.max(), -target.min())
    target *= scale
    target *= scale[:, None]
    dual = shrink * target
    np.fill_diagonal(target, 1)
    np.fill_diagonal(dual, 1)
    weights = np.zeros_like(target)
    if start is not None:
        weights = (
            diags_array(-scale / start.diagonal()) @ start @ diags_array(1 / scale)
        ).toarray()
        np.fill_diagonal(weights, 0)

    allowed = tolerance * len(target)
    slack, gap = 0.05, np.inf
    for done in range(1, max_sweeps + 1):
        moved = sweep(target, dual, weights, scale, lam, slack, np.arange(len(target)))
        expected = moved.sum() + 0.05 * slack * len(target)
        # Near-duplicate variables settle far more slowly than the rest, so they get extra turns.
        slow = np.flatnonzero(moved > moved.mean() / 4)
        if done > 1 and len(slow) < len(target) / 2:
            for _ in range(EXTRA_TURNS):
                sweep(target, dual, weights, scale, lam, slack, slow)
        slack = max(slack * 0.12, min(slack, moved.mean() / 10), tolerance / 100)
        # The gap costs two Cholesky factorisations, so it waits until it is likely to pass.
        if expected <= allowed or done % 10 == 0 or done == max_sweeps:
            precision = _precision(dual, weights)
            gap = _gap(target, dual, precision, scale, lam)
            if gap <= allowed:
                dual -= target
                misfit = np.einsum("ij,ij,j->i", dual, dual, scale**-2) @ scale**-2
                precision = diags_array(scale) @ precision @ diags_array(scale)
                return Solution((precision + precision.T) / 2, gap, misfit**0.5)
    raise NotConverged(
        f"the graphical lasso at lam={lam:.3g} has a duality gap of {gap:.3g} after {max_sweeps} "
        f"sweeps, and needs {allowed:.3g}; raise lam or add a ridge"
    )


def _precision(dual: np.ndarray, weights: np.ndarray) -> csr_array:
    diagonal = diags_array(1 / (1 - np.einsum("ij,ij->i", dual, weights)))
    rows = diagonal - diagonal @ csr_array(weights)
    return csr_array((rows + rows.T) / 2)


def _gap(
    target: np.ndarray, dual: np.ndarray, precision: csr_array, scale: np.ndarray, lam: float
) -> float:
    """Infinite unless both the precision and the nearest feasible dual are positive definite."""
    entries = precision.tocoo()
    rows, columns = entries.coords
    penalty = lam * (scale[rows] * scale[columns] * np.abs(entries.data))[rows != columns].sum()
    primal = entries.data @ target[rows, columns] + penalty - _log_det(precision.toarray())
    bound = np.outer(lam * scale, scale)
    feasible = dual - target
    np.minimum(feasible, bound, out=feasible)
    np.maximum(feasible, np.negative(bound, out=bound), out=feasible)
    feasible += target
    return max(float(primal - _log_det(feasible) - len(target)), 0.0)


def _log_det(matrix: np.ndarray) -> float:
    """Of a symmetric matrix, which is overwritten; −∞ unless it is positive definite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    return -np.inf if failed else 2 * np.log(factor.diagonal()).sum()
