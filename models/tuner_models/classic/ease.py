"""Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (WWW 2019), with the terms of
Park et al., "Why is Normalization Necessary for Linear Recommenders?" (SIGIR 2025), or DAN."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.scorers import Filter, Products, Scorer

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array
    from torch import Tensor

    from tuner_models.fold_in import FoldIn

LARGEST_DENSE = 8000  # nodes, whose inverse takes one core about ten seconds


class EASE(Model):
    """A ridge filter, solved on the smaller of the user and item sides.

        Λ_i = λ d_i^2b + d_i q / (1 − q),  C = (Rᵀ D_U^-2a R + diag Λ)^-1
        μ_j = max(Λ_j, (1 − ξ) / C_jj),  scores = R D_I^s (I − C diag μ) D_I^p

    a is `user_power`, b `item_power`, q `dropout`, ξ `slack`, s `input_power` and p `popularity`.
    All are 0 in EASE as published. Without `zero_diagonal`, ξ is 1: plain ridge regression. λ is
    `l2` times the mean diagonal of the smaller Gram matrix of D_U^-a R D_I^-b, so one range suits
    any density.

    The filter is a graph among users when they are fewer. With `neighbours`, it is a sparse graph
    among items. Edges under `prune` times their node's strongest are dropped.
    """

    has_sparsity = True

    l2: Annotated[float, Range(0.3, 100.0, log=True), Field(ge=1e-3)] = 5.0
    user_power: Annotated[float, Range(0.0, 0.5), Field(ge=0, le=1)] = 0.1
    item_power: Annotated[float, Range(0.0, 0.5), Field(ge=0, le=1)] = 0.1
    popularity: Annotated[float, Range(-0.4, 0.4), Field(ge=-2, le=2)] = 0.0
    zero_diagonal: Annotated[bool, Choice(True, False)] = True
    prune: Annotated[float, Range(1e-3, 0.7, log=True), Field(ge=0, lt=1)] = 1e-3
    dropout: Annotated[float, Range(0.0, 0.8), Field(ge=0, lt=1)] = 0.0
    slack: Annotated[float, Range(0.0, 0.5), Field(ge=0, lt=1)] = 0.0
    input_power: Annotated[float, Range(-0.2, 0.4), Field(ge=-2, le=2)] = 0.0
    neighbours: Annotated[int, Field(ge=0, le=4096)] = 0

    @classmethod
    def suited(cls, shape: Shape) -> dict[str, tuple[Value, Range | Choice]]:
        dense = min(shape.users, shape.items) <= LARGEST_DENSE
        return {} if dense else {"neighbours": (100, Choice(50, 100, 200))}

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        """The first for large data is near DAN's published settings."""
        dan: dict[str, Value] = {"l2": 2.0, "user_power": 0.15, "item_power": 0.0, "slack": 0.1}
        strong = dan | {"dropout": 0.6, "input_power": 0.2, "popularity": -0.2}
        mild = dan | {"dropout": 0.3, "input_power": 0.1, "popularity": -0.1}
        ridge = mild | {"l2": 1.4, "user_power": 0.28, "popularity": -0.37, "zero_diagonal": False}
        return [strong, mild] if cls.suited(shape) else [mild, ridge]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.ops.degrees import degree_power, scale_by_degrees

        pairs = ops.binary(train)
        plain = scale_by_degrees(pairs, -self.user_power, -self.item_power)
        penalty = self.l2 * float((plain.data**2).sum()) / min(pairs.shape)
        # Columns are scaled so that the same penalty applies to each.
        by_item = degree_power(pairs, 0, 2 * self.item_power)
        by_item += degree_power(pairs, 0, 1) * self.dropout / (1 - self.dropout) / penalty
        by_item **= -0.5
        scaled = scale_by_degrees(pairs, -self.user_power, 0).multiply(by_item).tocsr()
        inputs = by_item * degree_power(pairs, 0, self.input_power)
        outputs = degree_power(pairs, 0, self.popularity) / by_item
        # Off its diagonal, which only scores what a user already has, the filter is −C diag μ.
        if pairs.shape[0] < pairs.shape[1] and not self.neighbours:
            yield self._among_users(pairs, scaled, penalty, inputs, by_item, outputs, ctx.device)
            return
        solve = self._sparse if self.neighbours else self._dense
        graph, sparsity = solve(scaled, penalty, outputs, ctx)
        history = ops.Sparse.from_scipy(pairs.multiply(inputs), ctx.device)
        whole = Filter([(inputs, [graph])], sparsity)
        yield Products([history, graph], sparsity=sparsity, as_filter=lambda: whole)

    def _constrained(self, outputs: np.ndarray, diagonal: Tensor) -> np.ndarray:
        """Times μ / Λ, given the `diagonal` of C diag Λ."""
        if not self.zero_diagonal:
            return outputs
        return outputs * ((1 - self.slack) / diagonal.numpy(force=True)).clip(min=1)

    def _dense(
        self, scaled: csr_array, penalty: float, outputs: np.ndarray, ctx: Context
    ) -> tuple[Tensor, float]:
        from tuner_models.ops.degrees import graph_sparsity
        from tuner_models.ops.ridge import prune_graph, scaled_inverse

        graph = scaled_inverse(scaled.T.tocsr(), penalty, ctx.device)
        columns = ops.dense(-self._constrained(outputs, graph.diagonal()), ctx.device)
        sparsity = graph_sparsity(prune_graph(graph, self.prune), len(graph))
        return graph.mul_(columns), sparsity

    def _sparse(
        self, scaled: csr_array, penalty: float, outputs: np.ndarray, ctx: Context
    ) -> tuple[ops.Sparse, float]:
        import numpy as np

        from tuner_models.ops.degrees import graph_sparsity
        from tuner_models.ops.local_ridge import local_inverse

        graph, diagonal = local_inverse(scaled, penalty, self.neighbours, ctx.threads)
        strongest = abs(graph).max(axis=1).toarray().repeat(np.diff(graph.indptr))
        graph.data *= np.abs(graph.data) > self.prune * strongest
        graph.eliminate_zeros()
        graph.data *= -self._constrained(outputs, ops.dense(diagonal, "cpu"))[graph.indices]
        sparsity = graph_sparsity(graph.nnz, len(diagonal))
        return ops.Sparse.from_scipy(graph, ctx.device, sort=False), sparsity

    def _among_users(
        self,
        pairs: csr_array,
        scaled: csr_array,
        penalty: float,
        inputs: np.ndarray,
        by_item: np.ndarray,
        outputs: np.ndarray,
        device: str,
    ) -> Products:
        """(XᵀX + λI)^-1 XᵀX = Xᵀ (XXᵀ + λI)^-1 X, for X = `scaled`."""
        from tuner_models.ops.degrees import degree_power, graph_sparsity
        from tuner_models.ops.ridge import (
            multiply_in_place,
            prune_graph,
            quadratic_forms,
            scaled_inverse,
        )

        graph = scaled_inverse(scaled, penalty, device)
        if self.zero_diagonal:
            outputs = self._constrained(outputs, 1 - quadratic_forms(graph, scaled) / penalty)
        to_users = partial(ops.Sparse.from_scipy, scaled.T / penalty, device)
        if self.input_power:
            multiply_in_place(
                [to_users(), ops.Sparse.from_scipy(pairs.multiply(inputs), device)], graph
            )
        else:  # that product is then D_U^a (I − graph)
            graph *= ops.dense(-degree_power(pairs, 1, self.user_power)[:, None], device)
        sparsity = graph_sparsity(prune_graph(graph, self.prune), len(graph))
        history = ops.Sparse.from_scipy(scaled.multiply(outputs), device)

        def as_filter() -> Filter:
            """That needs the inverse as it was before pruning."""
            inverse = scaled_inverse(scaled, penalty, device)
            return Filter([(inputs, [to_users(), inverse, history])], sparsity=0.0)

        def fold_in() -> list[FoldIn]:
            from tuner_models.fold_in import UserRidge, among_users

            scales = inputs * by_item, degree_power(pairs, 1, -self.user_power) / penalty
            items, users = (ops.dense(each, "cpu") for each in scales)
            inverse = scaled_inverse(scaled, penalty, device).cpu()
            return [UserRidge(*among_users(pairs), items, users, inverse, self.prune)]

        return Products([graph, history], sparsity=sparsity, as_filter=as_filter, fold_in=fold_in)

    def memory(self, shape: Shape) -> int:
        if self.neighbours:
            return 96 * shape.pairs + 100 * shape.items * min(self.neighbours, shape.items)
        return 96 * shape.pairs + 5 * min(shape.users, shape.items) ** 2

    def effort(self, shape: Shape) -> float:
        if self.neighbours:
            return super().effort(shape) + 1e-8 * shape.items * self.neighbours**2
        return super().effort(shape) + 2e-11 * min(shape.users, shape.items) ** 3
