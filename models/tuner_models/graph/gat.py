"""GAT: Veličković et al., "Graph Attention Networks", ICLR 2018."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field, model_validator

from tuner_models import ops
from tuner_models.base import Taxonomy
from tuner_models.embedding import Dropout, Embedding, Hidden, Layers, Network

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder


class GAT(Embedding):
    """Attention over each node and its neighbours: h'_v = Σ_w a_vw W h_w; z is the last layer.

    a_v· = softmax_w LeakyReLU(p·W h_v + q·W h_w), with dropout. ELU and dropout sit between
    layers. The last layer has one head; the others concatenate `heads`, `hidden` wide in all.
    """

    layers: Layers = 1
    hidden: Hidden = 64
    heads: Annotated[int, Field(ge=1)] = 4
    dropout: Dropout = 0.1

    tables_per_layer = 8
    bytes_per_edge = 200
    layer_effort = 8.0
    taxonomy = Taxonomy("explicit", "same", "weighted", "high")

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> GAT:
        if self.hidden % self.heads:
            raise ValueError(f"hidden={self.hidden} must be a multiple of heads={self.heads}")
        return self

    def encoder(self, net: Network) -> Encoder:
        import torch
        from torch.nn.functional import elu_, leaky_relu

        graph, layers = net.graph(self_loops=True), []
        for layer in range(self.layers):
            heads = 1 if layer == self.layers - 1 else self.heads
            weight = net.weight(self.hidden if layer else self.dim, self.hidden)
            head_of_column = torch.eye(heads).repeat_interleave(self.hidden // heads, 0).to(weight)
            layers.append(
                (weight, net.weight(self.hidden, 1), net.weight(self.hidden, 1), head_of_column)
            )

        def attend(
            hop: ops.Hop, x: Tensor, weight: Tensor, p: Tensor, q: Tensor, head_of_column: Tensor
        ) -> Tensor:
            # p·W h = (Wᵀp)·h, so one head needs W only after the sum, on far fewer nodes.
            one_head = head_of_column.shape[1] == 1
            probes = torch.cat([p * head_of_column, q * head_of_column], 1)
            x, probes = (x, weight @ probes) if one_head else (x @ weight, probes)
            receiving, sending = ops.matmul(x, probes).chunk(2, 1)
            logits = hop.at_receivers(hop.own(receiving)) + hop.at_senders(sending)
            shares = net.dropout(hop.softmax(leaky_relu(logits, 0.2)), self.dropout, hop.edges)
            summed = hop.spread(x, shares)
            return summed @ weight if one_head else summed

        def encode(nodes: Tensor | None) -> Tensor:
            hops, x = graph.hops(nodes, self.layers), net.table
            for hop, layer in zip(hops[:-1], layers, strict=False):
                x = net.dropout(elu_(attend(hop, x, *layer)), self.dropout, hop.nodes)
            return hops[-1].at_batch(attend(hops[-1], x, *layers[-1]))

        return encode
