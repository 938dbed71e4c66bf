"""Shen et al., "How Powerful is Graph Convolution for Recommendation?" (CIKM 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Context, Model, Range, Shape, Taxonomy, Value
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

    from tuner_models.fold_in import FoldIn
    from tuner_models.scorers import Chain


class GFCF(Model):
    """A linear graph filter plus an ideal low-pass filter, with no training.

        scores = R (D_I^-p Rᵀ D_U^-1 R D_I^-p + α D_I^-½ V Vᵀ D_I^½)

    V holds the top `rank` right singular vectors of D_U^-½ R D_I^-½. p is `item_power`: 0.5 as
    published, 0 in the audit.
    """

    taxonomy = Taxonomy("implicit", "different", None, None)

    rank: Annotated[int, Range(8, 512, log=True), Field(ge=1)] = 256
    alpha: Annotated[float, Range(0.0, 2.0), Field(ge=0)] = 0.3
    item_power: Annotated[float, Range(0.0, 0.6), Field(ge=0, le=2)] = 0.5

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        return [{}, {"rank": 9, "alpha": 1.26, "item_power": 0.06}]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.graph.spectrum import item_basis
        from tuner_models.ops.degrees import degree_power, scale_by_degrees

        pairs = ops.binary(train)
        ends = ops.Sparse.from_scipy(scale_by_degrees(pairs, 0, -self.item_power), ctx.device)
        middle = ops.Sparse.from_scipy(scale_by_degrees(pairs, -1, 0), ctx.device).T
        linear, scale = [ends, middle, ends], degree_power(pairs, 0, -self.item_power)
        if self.alpha == 0:
            yield Products(linear, as_filter=lambda: Filter([(scale, linear[1:])]))
            return
        basis = item_basis(pairs, self.rank, ctx)
        yield with_low_rank(pairs, linear, scale, basis, self.alpha, 0.5, ctx.device)

    def memory(self, shape: Shape) -> int:
        return 96 * shape.pairs + 40 * max(self.rank, 64) * (shape.users + shape.items)

    def effort(self, shape: Shape) -> float:
        decomposing = 1e-9 * self.rank**2 * (shape.users + shape.items)
        # Scoring a user by the linear filter may walk the whole graph.
        return super().effort(shape) + decomposing + 4e-10 * shape.users * shape.pairs


def with_low_rank(
    pairs: csr_array,
    chain: Chain,
    scale: np.ndarray,
    basis: np.ndarray,
    gains: np.ndarray | float,
    power: float,
    device: str,
) -> Products:
    """`chain`, which starts from R ⊙ `scale`, plus R D_I^-power V diag(gains) Vᵀ D_I^power."""
    from tuner_models.fold_in import Projected, Scaled
    from tuner_models.ops.degrees import degree_power

    table = ops.dense(degree_power(pairs, 0, -power)[:, None] * gains * basis, device)
    users = ops.matmul(ops.Sparse.from_scipy(pairs, device), table)
    items = ops.dense(basis.T * degree_power(pairs, 0, power), device)

    def fold_in() -> list[FoldIn]:
        low_rank = Projected(table.cpu(), table.new_zeros(len(items)).cpu())
        return [low_rank, Scaled(ops.dense(scale, "cpu"))]

    whole = Filter([(None, [table, items]), (scale, chain[1:])])
    return Products([users, items], chain, as_filter=lambda: whole, fold_in=fold_in)
