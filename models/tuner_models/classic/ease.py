"""Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (WWW 2019)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.fold_in import FoldIn


class EASE(Model):
    """A ridge filter, solved on the smaller of the user and item sides.

        X = D_U^-a R D_I^-b,  W = (XᵀX + λI)^-1 XᵀX,  scores = D_U^a X W C D_I^(b + p)

    a is `user_power`, b `item_power` and p `popularity`; all three are 0 as published. With
    `zero_diagonal`, C = (I − diag W)^-1, which is EASE's constraint; otherwise C = I. λ is `l2`
    times the mean diagonal of the smaller Gram matrix, so one range suits any density.

    X W = (XXᵀ + λI)^-1 XXᵀ X, so the filter is a graph among users when they are fewer. Edges
    under `prune` times their node's strongest are dropped.
    """

    has_sparsity = True

    l2: Annotated[float, Range(0.3, 100.0, log=True), Field(ge=1e-3)] = 5.0
    user_power: Annotated[float, Range(0.0, 0.5), Field(ge=0, le=1)] = 0.1
    item_power: Annotated[float, Range(0.0, 0.5), Field(ge=0, le=1)] = 0.1
    popularity: Annotated[float, Range(-0.4, 0.4), Field(ge=-2, le=2)] = 0.0
    zero_diagonal: Annotated[bool, Choice(True, False)] = True
    prune: Annotated[float, Range(1e-3, 0.7, log=True), Field(ge=0, lt=1)] = 1e-3

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.ops.degrees import degree_power, graph_sparsity, scale_by_degrees
        from tuner_models.ops.ridge import prune_graph, quadratic_forms, scaled_inverse

        pairs = ops.binary(train)
        scaled = scale_by_degrees(pairs, -self.user_power, -self.item_power)
        by_users = pairs.shape[0] < pairs.shape[1]
        wide = scaled if by_users else scaled.T.tocsr()
        penalty = self.l2 * float((wide.data**2).sum()) / wide.shape[0]
        graph = scaled_inverse(wide, penalty, ctx.device)

        columns = ops.dense(degree_power(pairs, 0, self.item_power + self.popularity), ctx.device)
        if self.zero_diagonal:
            columns /= 1 - quadratic_forms(graph, wide) / penalty if by_users else graph.diagonal()
        # Off its diagonal, which only scores what a user already has, the filter is −graph.
        sparsity = graph_sparsity(prune_graph(graph, self.prune), len(graph))
        by_item = degree_power(pairs, 0, -self.item_power)
        if by_users:
            graph *= ops.dense(-degree_power(pairs, 1, self.user_power)[:, None], ctx.device)
            history = ops.Sparse.from_scipy(scaled.multiply(columns.cpu().numpy()), ctx.device)

            def as_filter() -> Filter:
                """x Xᵀ (XXᵀ + λI)^-1 X. That needs the inverse as it was before pruning."""
                to_users = ops.Sparse.from_scipy(scaled.T / penalty, ctx.device)
                inverse = scaled_inverse(wide, penalty, ctx.device)
                return Filter([(by_item, [to_users, inverse, history])], sparsity=0.0)

            def fold_in() -> list[FoldIn]:
                from tuner_models.fold_in import UserRidge, among_users

                scales = by_item**2, degree_power(pairs, 1, -self.user_power) / penalty
                items, users = (ops.dense(each, "cpu") for each in scales)
                inverse = scaled_inverse(wide, penalty, ctx.device)
                return [UserRidge(*among_users(pairs), items, users, inverse, self.prune)]

            chain = graph, history
            yield Products(chain, sparsity=sparsity, as_filter=as_filter, fold_in=fold_in)
        else:
            graph *= -columns
            history = ops.Sparse.from_scipy(
                scale_by_degrees(pairs, 0, -self.item_power), ctx.device
            )
            whole = Filter([(by_item, [graph])], sparsity)
            yield Products([history, graph], sparsity=sparsity, as_filter=lambda: whole)

    def memory(self, shape: Shape) -> int:
        return 96 * shape.pairs + 5 * min(shape.users, shape.items) ** 2

    def effort(self, shape: Shape) -> float:
        return super().effort(shape) + 2e-11 * min(shape.users, shape.items) ** 3
