"""Leading singular vectors of a degree-normalised interaction matrix."""

import math

import numpy as np
import torch
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from tuner_models import ops
from tuner_models.base import Context
from tuner_models.ops.degrees import degree_power, scale_by_degrees
from tuner_models.ops.device import kernels

TIE = 1e-5  # squared singular values closer than this are equal
TOLERANCE = 2e-5  # on each eigenvector's residual
MAX_ROUNDS = 60
MAX_GROWTH = 1e7  # of one direction over another between orthogonalisations, in float32
LEAST_NEW = 1e-4  # the share of a vector outside the earlier ones, under which rounding would show
DENSE_SIDE = 1200  # up to here a dense eigendecomposition is the faster way


def item_basis(pairs: csr_array, rank: int, ctx: Context) -> np.ndarray:
    """The top right singular vectors of D_U^-½ R D_I^-½, as [items, at most rank].

    Singular values repeat, so two rules make the subspace unique. Value 1 belongs to each connected
    component, and larger components come first. Any other value that the rank would split is left
    out whole, as are zeros.
    """
    user_side, item_side = _component_vectors(pairs, rank)
    wanted = rank - item_side.shape[1]
    if wanted == 0:
        return item_side
    # Ranks share a decomposition by powers of two, so that none depends on what is in the cache.
    count = max(64, 1 << (wanted - 1).bit_length())

    def decompose() -> dict[str, np.ndarray]:
        scaled = scale_by_degrees(pairs, -0.5, -0.5)
        by_users = pairs.shape[0] < pairs.shape[1]
        wide, known = (scaled, user_side) if by_users else (scaled.T.tocsr(), item_side)
        values, vectors = _gram_eigenpairs(wide, known, count + 1, ctx.device)
        if by_users:
            vectors = ops.matmul(ops.Sparse.from_scipy(wide, ctx.device).T, vectors)
            vectors /= values.clamp(min=TIE).sqrt()
        return {"values": values.cpu().numpy(), "vectors": vectors.cpu().numpy()}

    found = ctx.cache.get(pairs, ("item_basis", count, ctx.device), decompose)
    first_left_out = found["values"][wanted] if wanted < len(found["values"]) else 0.0
    kept = np.count_nonzero(found["values"] > max(first_left_out, 0.0) + TIE)
    return np.hstack([item_side, found["vectors"][:, :kept]])


def _component_vectors(pairs: csr_array, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The left and right vectors of singular value 1: √degree on one component each."""
    users = pairs.shape[0]
    _, labels = connected_components(block_array([[None, pairs], [pairs.T, None]]), directed=False)
    edges = np.bincount(labels[:users], weights=np.diff(pairs.indptr))
    largest = np.argsort(-edges, kind="stable")[: min(most, np.count_nonzero(edges))]
    vectors = (labels[:, None] == largest).astype(np.float32)
    vectors *= np.concatenate([degree_power(pairs, 1, 0.5), degree_power(pairs, 0, 0.5)])[:, None]
    vectors /= np.sqrt(edges[largest])
    return vectors[:users], vectors[users:]


def _gram_eigenpairs(
    wide: csr_array, known: np.ndarray, count: int, device: str
) -> tuple[Tensor, Tensor]:
    """The largest eigenpairs of wide · wideᵀ, less the `known` vectors of eigenvalue 1."""
    side, ones = wide.shape[0], ops.dense(known, device)
    # Spare vectors speed up the last wanted ones, and the sparse product takes 32 at a time.
    width = (count + max(31, count // 4)) // 32 * 32
    if side > max(DENSE_SIDE, 3 * width + known.shape[1]):
        start = np.random.default_rng(0).standard_normal((side, width), dtype=np.float32)
        return _subspace_iteration(wide, ones, ops.dense(start, device), count)
    gram = torch.as_tensor((wide @ wide.T).toarray(), device=device)
    values, vectors = torch.linalg.eigh(gram - ones.double() @ ones.double().T)
    return values.flip(0)[:count].float(), vectors.flip(1)[:, :count].float().contiguous()


def _subspace_iteration(
    wide: csr_array, known: Tensor, block: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Chebyshev-filtered subspace iteration, on a spectrum that lies in [0, 1].

    A block method finds every copy of a repeated eigenvalue, which Lanczos does not.
    """
    outer = ops.Sparse.from_scipy(wide, str(block.device))
    inner = outer.T

    def gram(vectors: Tensor, scale: float = 1.0, less: Tensor | None = None) -> Tensor:
        between = ops.matmul(inner, vectors)
        return kernels(between).pull(outer, between, None, None, scale, less, -1.0)

    for _ in range(MAX_ROUNDS):
        block = _orthonormal(block - known @ (known.T @ block))
        image = gram(block)
        values, rotation = torch.linalg.eigh((block.T @ image).double())
        values, rotation = values.flip(0).float(), rotation.flip(1).float()
        block, image = block @ rotation, image @ rotation
        if (image - block * values)[:, :count].norm(dim=0).max() < TOLERANCE:
            break
        # The polynomial stays within ±1 below the block's lowest value, and grows fast above it.
        centre = max(float(values[-1]), 1e-3) / 2
        degree = int(math.acosh(MAX_GROWTH) / math.acosh(max(1 / centre - 1, 1.01)))
        previous, block = block, image.div_(centre).sub_(block)
        for _ in range(degree - 1):
            previous, block = block, gram(block, 2 / centre, previous.add_(block, alpha=2))
    else:
        raise ArithmeticError(f"the truncated SVD did not converge in {MAX_ROUNDS} rounds")
    return values[:count], block[:, :count].contiguous()


def _orthonormal(block: Tensor) -> Tensor:
    """By a Cholesky factor, which takes only matrix products. Else by reflections, far slower."""
    exact = block.double()
    factor, failed = torch.linalg.cholesky_ex(exact.T @ exact, upper=True)
    lengths = factor.norm(dim=0)
    if failed or (factor.diagonal() / lengths).min() < LEAST_NEW:
        return torch.linalg.qr(block).Q.contiguous()
    return (exact @ factor.inverse()).float()
