"""UltraGCN: Mao et al., "Ultra Simplification of Graph Convolutional Networks", CIKM 2021."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Range, Shape, Taxonomy
from tuner_models.embedding import Embedding, Network, Penalty

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder, Loss


class UltraGCN(Embedding):
    """No propagation: z = E, with a loss that holds at the limit of infinitely many layers.

    Σ_batch [β_ui softplus(−s_ui) + w mean_j β_uj softplus(s_uj) + λ Σ_m ω_im softplus(−s_um)]
    + (l2/2) ‖E‖², where β_ui = √(d_u+1) / (d_u √(d_i+1)), j are `negatives` items drawn from the
    whole catalogue, w is `negative_weight`, λ is `item_weight`, and m are the `neighbours` items
    with the largest ω_im: β's formula on the item co-occurrence graph, times their co-occurrence.
    The softmax loss replaces the first two terms.
    """

    l2: Penalty = 1e-4
    negatives: Annotated[int, Field(ge=1, le=10_000)] = 100
    negative_weight: Annotated[float, Range(1.0, 300.0, log=True), Field(gt=0)] = 10.0
    item_weight: Annotated[float, Range(1e-3, 3.0, log=True), Field(ge=0)] = 1.0
    neighbours: Annotated[int, Field(ge=1, le=1000)] = 10

    initial_spread = 1e-4
    sums_loss = True
    grown = ()  # its negatives, not the table, are the cost of a step
    taxonomy = Taxonomy("implicit", "same and different", None, "low")

    def encoder(self, net: Network) -> Encoder:
        return lambda nodes: ops.rows(net.table, nodes)

    def weight_decay(self) -> float:
        return self.l2

    def objective(self, net: Network, encode: Encoder) -> Loss:
        import numpy as np
        import torch
        from torch.nn.functional import softplus

        ones, device = ops.binary(net.train), net.ctx.device
        user_degrees, item_degrees = np.maximum(ones.sum(1), 1), ones.sum(0)
        halves = np.sqrt(user_degrees + 1) / user_degrees, 1 / np.sqrt(item_degrees + 1)
        beta = ops.dense(np.concatenate(halves), device)
        related = net.ctx.cache.get(
            net.train, ("ultragcn", self.neighbours), lambda: self._related(net)
        )
        neighbours = torch.tensor(related["items"] + net.users, device=device)
        omega = ops.dense(related["omega"] * self.item_weight, device)
        counts = [1, self.negatives, self.neighbours]
        signs = ops.dense(np.repeat([-1, 1, -1], counts), device)
        shares = ops.dense(
            np.repeat([1, self.negative_weight / self.negatives], counts[:2]), device
        )

        def loss(triples: Tensor) -> Tensor:
            users, items, _ = triples
            drawn = net.noise.below(net.items, len(users), self.negatives).add_(net.users)
            paired, catalogued = torch.cat([items[:, None], drawn], 1), items - net.users
            weights = torch.cat(
                [beta[users, None] * shares * beta.take(paired), omega[catalogued]], 1
            )
            scores = ops.dots(
                encode(users), net.table, torch.cat([paired, neighbours[catalogued]], 1)
            )
            return (weights * softplus(signs * scores)).sum()

        def with_softmax(triples: Tensor) -> Tensor:
            vectors, catalogued = encode(triples[:2]), triples[1] - net.users
            scores = ops.dots(vectors[0], net.table, neighbours[catalogued])
            related = (omega[catalogued] * softplus(-scores)).sum()
            return len(scores) * self.softmax_loss(vectors) + related

        return loss if self.loss == "bpr" else with_softmax

    def _related(self, net: Network) -> dict[str, Any]:
        """Each item's neighbours and their ω, padded with zero weights. It may be its own."""
        import numpy as np
        from scipy.sparse import diags_array

        from tuner_models.ops.neighbours import nearest

        ones = ops.binary(net.train)
        sums = np.maximum(ones.T @ ones.sum(1), 1)
        left, right = np.sqrt(sums + 1) / sums, 1 / np.sqrt(sums + 1)
        others = nearest(
            ones.T.tocsr(), ones @ diags_array(right), self.neighbours, threads=net.ctx.threads
        ).sorted_indices()
        filled = np.arange(self.neighbours + 1) < np.diff(others.indptr)[:, None]
        items, omega = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
        items[filled], omega[filled] = others.indices, others.data
        items[:, -1], omega[:, -1] = np.arange(net.items), ones.sum(0) * right
        best = np.argsort(-omega, axis=1, kind="stable")[:, :-1]
        return {
            "items": np.take_along_axis(items, best, 1),
            "omega": np.take_along_axis(omega, best, 1) * left[:, None],
        }

    def memory(self, shape: Shape) -> int:
        return super().memory(shape) + 64 * min(self.batch, shape.pairs) * (
            self.negatives + self.neighbours
        )

    def effort(self, shape: Shape) -> float:
        dots = shape.pairs * (self.negatives + self.neighbours)
        return super().effort(shape) + 1e-9 * dots * self.dim
