"""Nearest neighbours among items (Deshpande and Karypis, ACM TOIS, 2004) or among users (Resnick
et al., CSCW 1994)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.fold_in import FoldIn

# The two distances favour nodes with few interactions. They are for the audit's grid, not searched.
Similarity = Literal["cosine", "jaccard", "dice", "dot", "manhattan", "euclidean"]


class _KNN(Model):
    """Row v of N holds v's `neighbours` most similar nodes among those that it overlaps.

    `shrink` is added to the similarity's denominator, to discount small overlaps. With `reverse`,
    a node is scored by those that count it as a neighbour, as the audit's UserKNN is.
    """

    has_sparsity = True
    fits_on_cpu = True
    by_users: ClassVar[bool]

    neighbours: Annotated[int, Range(5, 1000, log=True), Field(ge=1)] = 200
    similarity: Annotated[Similarity, Choice("cosine", "jaccard", "dice", "dot")] = "cosine"
    shrink: Annotated[float, Range(0.1, 100.0, log=True), Field(ge=0)] = 10.0
    reverse: Annotated[bool, Choice(False, True)] = False

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.ops.degrees import graph_sparsity
        from tuner_models.ops.neighbours import SIMILARITIES, nearest

        pairs = ops.binary(train)
        nodes = pairs if self.by_users else pairs.T.tocsr()
        graph = nearest_of_each = nearest(
            nodes,
            nodes.T.tocsr(),
            self.neighbours,
            similarity=self.similarity,
            shrink=self.shrink,
            threads=ctx.threads,
        )
        if self.reverse == self.by_users:
            graph = graph.T.tocsr()
        factors = (graph, pairs) if self.by_users else (pairs, graph)
        chain = [ops.Sparse.from_scipy(factor, ctx.device) for factor in factors]
        sparsity = graph_sparsity(graph.nnz, nodes.shape[0])
        if not self.by_users:
            yield Products(
                chain, sparsity=sparsity, as_filter=lambda: Filter([(None, chain[1:])], sparsity)
            )
            return

        def fold_in() -> list[FoldIn]:
            from tuner_models.fold_in import NearestUsers, among_users

            k, kind = min(self.neighbours, nodes.shape[0]), SIMILARITIES.index(self.similarity)
            weakest = NearestUsers.weakest_edges(nearest_of_each, k) if self.reverse else None
            return [NearestUsers(*among_users(pairs), k, kind, self.shrink, weakest)]

        yield Products(chain, sparsity=sparsity, fold_in=fold_in)

    def memory(self, shape: Shape) -> int:
        nodes = shape.users if self.by_users else shape.items
        return 96 * shape.pairs + 24 * nodes * min(self.neighbours, nodes)


class ItemKNN(_KNN):
    """Items like the user's own: scores = R Nᵀ, for the nearest-neighbour graph N among items."""

    by_users = False

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        return [{}, {"neighbours": 16, "similarity": "jaccard", "shrink": 90.0}]


class UserKNN(_KNN):
    """What similar users have: scores = N R, for the nearest-neighbour graph N among users."""

    by_users = True

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        return [{"neighbours": 105, "similarity": "dice", "shrink": 0.13, "reverse": True}]
