"""NGCF: Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_models import ops
from tuner_models.base import Taxonomy
from tuner_models.embedding import Dropout, Embedding, Hidden, Layers, Network, Rate

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder


class NGCF(Embedding):
    """Messages with an interaction term: H' = dropout(LeakyReLU((M + H) W₁ + (M ⊙ H) W₂)), M = Â H.

    z joins E and every layer's rows at length one, as the authors' code does.
    """

    layers: Layers = 2
    hidden: Hidden = 64
    dropout: Dropout = 0.1
    lr: Rate = 3e-3

    tables_per_layer = 10
    joins_layers = True
    layer_effort = 5.0
    taxonomy = Taxonomy("explicit", "different", "unweighted", "low")

    def encoder(self, net: Network) -> Encoder:
        import torch
        from torch.nn.functional import leaky_relu

        graph = net.graph()
        widths = [self.dim] + [self.hidden] * (self.layers - 1)
        weights = [net.weight(2 * width, self.hidden) for width in widths]  # W₁ above W₂

        def encode(nodes: Tensor | None) -> Tensor:
            x, parts = net.table, [ops.rows(net.table, nodes)]
            for hop, weight in zip(graph.hops(nodes, self.layers), weights, strict=True):
                message, own = hop.spread(x), hop.own(x)
                x = leaky_relu(torch.cat([message + own, message * own], 1) @ weight, 0.2)
                x = net.dropout(x, self.dropout, hop.nodes)
                parts.append(ops.unit(hop.at_batch(x)))
            return torch.cat(parts, -1)

        return encode
