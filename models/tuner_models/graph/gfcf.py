"""Shen et al., "How Powerful is Graph Convolution for Recommendation?" (CIKM 2021)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Context, Model, Range, Shape, Taxonomy
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.fold_in import FoldIn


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

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.graph.spectrum import item_basis
        from tuner_models.ops.degrees import degree_power, scale_by_degrees

        pairs = ops.binary(train)
        ends = ops.Sparse.from_scipy(scale_by_degrees(pairs, 0, -self.item_power), ctx.device)
        middle = ops.Sparse.from_scipy(scale_by_degrees(pairs, -1, 0), ctx.device).T
        linear = [ends, middle, ends]
        term = degree_power(pairs, 0, -self.item_power), linear[1:]
        if self.alpha == 0:
            yield Products(linear, as_filter=lambda: Filter([term]))
            return
        basis = item_basis(pairs, self.rank, ctx)
        users = self.alpha * scale_by_degrees(pairs, 0, -0.5) @ basis
        items = ops.dense(basis.T * degree_power(pairs, 0, 0.5), ctx.device)

        def as_filter() -> Filter:
            low_pass = [ops.dense(basis, ctx.device), items]
            return Filter([(self.alpha * degree_power(pairs, 0, -0.5), low_pass), term])

        def fold_in() -> list[FoldIn]:
            from tuner_models.fold_in import Projected, Scaled

            table = ops.dense(self.alpha * degree_power(pairs, 0, -0.5)[:, None] * basis, "cpu")
            return [
                Projected(table, table.new_zeros(len(items))),
                Scaled(ops.dense(term[0], "cpu")),
            ]

        chains = [ops.dense(users, ctx.device), items], linear
        yield Products(*chains, as_filter=as_filter, fold_in=fold_in)

    def memory(self, shape: Shape) -> int:
        return 96 * shape.pairs + 40 * max(self.rank, 64) * (shape.users + shape.items)

    def effort(self, shape: Shape) -> float:
        decomposing = 1e-9 * self.rank**2 * (shape.users + shape.items)
        # Scoring a user by the linear filter may walk the whole graph.
        return super().effort(shape) + decomposing + 4e-10 * shape.users * shape.pairs
