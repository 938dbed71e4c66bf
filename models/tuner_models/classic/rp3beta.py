"""Paudel et al., "Updatable, Accurate, Diverse, and Scalable Recommendations for Interactive
Applications" (ACM TiiS, 2016)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class RP3beta(Model):
    """A three-step random walk from the user, with popular destinations discounted.

        W = D_I^-α Rᵀ D_U^-α R D_I^-β,  scores = R W

    Each row of W keeps its `neighbours` largest entries off the diagonal. The audit may then
    `normalise` each row to sum 1, and always cuts the columns likewise (`cut_columns`).
    """

    has_sparsity = True
    fits_on_cpu = True

    neighbours: Annotated[int, Range(5, 1000, log=True), Field(ge=1)] = 200
    alpha: Annotated[float, Range(0.0, 1.5), Field(ge=0, le=5)] = 0.5
    beta: Annotated[float, Range(0.0, 1.0), Field(ge=-5, le=5)] = 0.2
    normalise: Annotated[bool, Choice(False, True)] = False
    cut_columns: Annotated[bool, Choice(False, True)] = False

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        return [
            {},
            {"neighbours": 19, "alpha": 0.88, "beta": 0.39, "normalise": True},
            {"neighbours": 186, "alpha": 0.05, "beta": 0.23, "cut_columns": True},
        ]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from scipy.sparse import diags_array, eye_array

        from tuner_models.ops.degrees import graph_sparsity, scale_by_degrees
        from tuner_models.ops.neighbours import nearest

        pairs, items = ops.binary(train), train.shape[1]
        to_users = scale_by_degrees(pairs, 0, -self.alpha).T.tocsr()
        to_items = scale_by_degrees(pairs, -self.alpha, -self.beta)
        walk = nearest(to_users, to_items, self.neighbours, threads=ctx.threads)
        if self.normalise:
            totals = walk.sorted_indices().sum(axis=1, dtype=float)
            walk = diags_array(1 / (totals + (totals == 0))) @ walk
        if self.cut_columns:
            same = eye_array(items, format="csr")
            walk = nearest(walk.T.tocsr(), same, self.neighbours, threads=ctx.threads).T.tocsr()
        # The order within a row of the right factor changes no sum.
        chain = [
            ops.Sparse.from_scipy(pairs, ctx.device),
            ops.Sparse.from_scipy(walk, ctx.device, sort=False),
        ]
        whole = Filter([(None, chain[1:])], graph_sparsity(walk.nnz, items))
        yield Products(chain, sparsity=whole.sparsity, as_filter=lambda: whole)

    def memory(self, shape: Shape) -> int:
        return 96 * shape.pairs + 32 * shape.items * min(self.neighbours, shape.items)
