"""Hu et al., "Collaborative Filtering for Implicit Feedback Datasets" (ICDM 2008), regularised as
in Rendle et al., "Revisiting the Performance of iALS on Item Recommendation Benchmarks" (2022)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.embedding import SMALL_DATA, Dim
from tuner_models.scorers import Deferred, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor

INITIAL_LENGTH = 0.1
MOST_WIDE_SCORES = 1e10  # beyond which one core needs minutes to rank by 256 dimensions


class IALS(Model):
    """Matrix factorisation by alternating least squares. It minimises

        Σ_pairs (u·v − 1)² + α Σ_all (u·v)² + λ Σ_u (d_u + α items) ‖u‖² + the same for items

    α is `alpha` and λ is `l2`. An epoch takes `steps` conjugate-gradient steps on each vector.
    """

    dim: Dim = 64
    alpha: Annotated[float, Range(3e-3, 1.0, log=True), Field(gt=0)] = 0.1
    l2: Annotated[float, Range(1e-4, 0.1, log=True), Field(gt=0)] = 0.01
    epochs: Annotated[int, Field(ge=1)] = 8
    steps: Annotated[int, Field(ge=1, le=100)] = 3

    @classmethod
    def suited(cls, shape: Shape) -> dict[str, tuple[Value, Range | Choice]]:
        """The penalty grows with the nodes, and on many a usual λ would leave only zeros."""
        l2 = float(f"{min(0.03, 80 / (shape.users + shape.items)):.1g}")
        return {"l2": (l2, Range(l2 / 8, l2 * 8, log=True))}

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        l2 = float(cls.suited(shape)["l2"][0])
        if shape.pairs > SMALL_DATA:
            dim = 256 if shape.users * shape.items < MOST_WIDE_SCORES else 64
            return [{"dim": dim, "alpha": 0.03, "l2": 3 * l2}]
        return [
            {"dim": 128, "alpha": 0.017, "l2": 3.5 * l2},
            {},
            {"dim": 256, "alpha": 0.016, "l2": l2 / 2},
        ]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        by_user = ops.Sparse.from_scipy(ops.binary(train), ctx.device)
        noise, spread = ops.Noise(ctx.seed, ctx.device), INITIAL_LENGTH * (12 / self.dim) ** 0.5
        users, items = (noise.uniform(n, self.dim).sub_(0.5).mul_(spread) for n in train.shape)
        for _ in range(self.epochs):
            self._improve(users, items, by_user)
            self._improve(items, users, by_user.T)
            yield Deferred(partial(Products.of_vectors, users, items))

    def _improve(self, own: Tensor, others: Tensor, pairs: ops.Sparse) -> None:
        ridges = self.l2 * (pairs.indptr.diff() + self.alpha * len(others))
        gram = self.alpha * ops.matmul(others.T, others)
        ops.least_squares(own, others, pairs, gram, ridges, self.steps)

    def memory(self, shape: Shape) -> int:
        return 96 * shape.pairs + 32 * self.dim * (shape.users + shape.items)

    def effort(self, shape: Shape) -> float:
        nodes = shape.users + shape.items
        return self.dim * (1e-9 * shape.pairs + (1e-8 + 1e-10 * self.dim) * nodes)
