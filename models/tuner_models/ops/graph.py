"""Message passing on the user-item graph, restricted to what a batch needs. Results are exact."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tuner_models.ops.degrees import scale_by_degrees
from tuner_models.ops.device import kernels
from tuner_models.ops.lookup import gather, rows
from tuner_models.ops.sparse import Sparse, binary

FAR = 127  # the distance of a node that the batch does not reach
WORTH_RESTRICTING = 0.8  # above this share of the nodes, copying a hop out costs more than it saves


class Within(NamedTuple):
    """Limits on the distance from the batch, for the parts of one sparse product."""

    distance: Tensor
    rows: int  # other rows of the result are left unwritten
    sources: int  # other rows of x count as zero and are never read
    base: int  # likewise for the added term


@dataclass
class Hop:
    """One layer's edges, from the nodes that it reads to those that it computes."""

    matrix: Sparse
    batch: Tensor | None  # where the batch's nodes are in the output
    nodes: Tensor | None = None  # the output's node numbers; None for every node
    inside: Tensor | None = None  # where the output's nodes are in the input
    edges: Tensor | None = None  # the edges' numbers in the whole graph

    def spread(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each node's weighted sum over its neighbours; `weights` is [edges, heads]."""
        return self.matrix.times(x, weights)

    def own(self, x: Tensor) -> Tensor:
        """The input's rows for the nodes of the output."""
        return rows(x, self.inside)

    def at_batch(self, output: Tensor) -> Tensor:
        return rows(output, self.batch)

    def at_receivers(self, output: Tensor) -> Tensor:
        """For each edge, the row of the node that it enters."""
        return rows(output, self.matrix.row_of_entry)

    def at_senders(self, x: Tensor) -> Tensor:
        """For each edge, the input row of the node that it leaves."""
        return rows(x, self.matrix.indices)

    def softmax(self, logits: Tensor) -> Tensor:
        """[edges, heads] normalised over the edges that enter each node."""
        return _EdgeSoftmax.apply(self.matrix, logits.contiguous())

    def normalised(self, weights: Tensor) -> Tensor:
        """D^-½ W D^-½ for each head's [edges, heads] weights on a whole graph; no gradient."""
        scale = kernels(weights).row_totals(self.matrix, weights.contiguous()).rsqrt_()
        return weights * self.at_receivers(scale) * self.at_senders(scale)


class Graph:
    """Users, then items, joined both ways: D^-power A D^-sender_power."""

    def __init__(
        self,
        train: sparse.csr_array,
        device: str,
        *,
        self_loops: bool = False,
        power: float = 0.5,
        sender_power: float = 0.5,
    ) -> None:
        ones = binary(train)
        adjacency = sparse.block_array([[None, ones], [ones.T, None]], format="csr")
        if self_loops:
            adjacency += sparse.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
        self.matrix = Sparse.from_scipy(scale_by_degrees(adjacency, -power, -sender_power), device)
        self.matrix.symmetric = power == sender_power
        self.matrix.users = self.matrix.T.users = train.shape[0]
        self._buffers: Tensor | None = None

    def hops(self, batch: Tensor | None, layers: int) -> list[Hop]:
        """The layers from every node's input to the batch's output, or all nodes' for None."""
        whole = Hop(self.matrix, batch)
        # A captured CUDA graph needs fixed shapes, so there every layer covers every node.
        if batch is None or batch.is_cuda:
            return [whole] * layers
        distance = kernels(batch).distances(self.matrix, batch, layers - 1, FAR)
        hops, position, inputs = [], None, len(distance)
        for limit in reversed(range(layers)):
            nodes, places = kernels(batch).nodes_within(distance, limit)
            if len(nodes) > WORTH_RESTRICTING * len(distance):
                hops.append(whole)
                continue
            indptr, indices, values, edges = kernels(batch).restrict(self.matrix, nodes, position)
            matrix = Sparse(indptr, indices, values, inputs, used_once=True)
            inside = nodes if position is None else position.index_select(0, nodes)
            position, inputs = places, len(nodes)
            hops.append(Hop(matrix, position.take(batch), nodes, inside, edges))
        return hops

    def smooth(self, table: Tensor, weights: Sequence[float], batch: Tensor | None) -> Tensor:
        """Σ_l weights[l] Â^l table, at the batch's nodes or, for None, at all of them."""
        return _Smooth.apply(self, table, weights, batch)

    def _limits(self, batch: Tensor, layers: int) -> Callable[..., Within]:
        """Distances are followed only while the batch is likely to have missed some nodes."""
        nodes = self.matrix.columns
        growth = len(self.matrix.indices) / nodes
        known = sum(batch.numel() * growth**hop < 2 * nodes for hop in range(1, layers))
        distance = kernels(batch).distances(self.matrix, batch, known, FAR)
        return lambda *limits: Within(distance, *(n if n <= known else FAR for n in limits))

    def _horner(
        self,
        matrix: Sparse,
        x: Tensor,
        weights: Sequence[float],
        limits: Sequence[Within | None],
        out: Tensor,
    ) -> Tensor:
        """w_0 x + Â (w_1 x + Â (...)), which needs no stack of layers."""
        layers, source = len(weights) - 1, x
        for done, within in enumerate(limits):
            target = out if done == layers - 1 else self._buffer(x, done % 2)
            scale, base_scale = 1.0 if done else weights[-1], weights[layers - 1 - done]
            source = kernels(x).pull(matrix, source, None, target, scale, x, base_scale, within)
        return out

    def _buffer(self, like: Tensor, index: int) -> Tensor:
        if self._buffers is None or self._buffers.shape[1:] != like.shape:
            self._buffers = like.new_empty(3, *like.shape)
        return self._buffers[index]


class _Smooth(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graph: Graph, table: Tensor, weights: Sequence[float], batch: Tensor | None
    ) -> Tensor:
        layers, table = len(weights) - 1, table.contiguous()
        ctx.inputs = graph, table, weights, batch
        if batch is None:
            return graph._horner(
                graph.matrix, table, weights, [None] * layers, torch.empty_like(table)
            )
        ctx.within = graph._limits(batch, layers)
        limits = [ctx.within(hop, FAR, FAR) for hop in reversed(range(layers))]
        return gather(
            graph._horner(graph.matrix, table, weights, limits, graph._buffer(table, 2)), batch
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None, None]:
        # Â's pattern is symmetric, so this is the same walk, spreading outwards from the batch.
        (graph, table, weights, batch), grad = ctx.inputs, grad.contiguous()
        layers = len(weights) - 1
        limits: list[Within | None] = [None] * layers
        if batch is not None:
            vectors = grad.view(-1, table.shape[1])
            grad = graph._buffer(table, 2)
            if batch.numel() > len(table) // 4:  # one sweep is then faster than row by row
                grad.zero_()
            else:
                grad.index_fill_(0, batch.reshape(-1), 0)
            kernels(grad).add_rows(grad, batch.reshape(-1, 1), vectors, None)
            limits = [ctx.within(hop + 1, hop, 0) for hop in range(layers)]
        spread = graph._horner(graph.matrix.T, grad, weights, limits, torch.empty_like(table))
        return None, spread, None, None


class _EdgeSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, logits: Tensor) -> Tensor:
        peaks = kernels(logits).row_totals(matrix, logits, maximum=True)
        shares = (logits - gather(peaks, matrix.row_of_entry)).exp_()
        shares /= gather(kernels(logits).row_totals(matrix, shares), matrix.row_of_entry)
        ctx.matrix = matrix
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (shares,), matrix = ctx.saved_tensors, ctx.matrix
        weighted = shares * grad
        totals = gather(kernels(grad).row_totals(matrix, weighted), matrix.row_of_entry)
        return None, weighted.addcmul_(shares, totals, value=-1)
