"""GCN: Kipf and Welling, "Semi-Supervised Classification with Graph Convolutions", ICLR 2017."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_models.base import Taxonomy
from tuner_models.embedding import Dropout, Embedding, Hidden, Layers, Network

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder


class GCN(Embedding):
    """Graph convolutions: H' = Â H W, with ReLU and dropout between layers; z is the last.

    Â is the normalised adjacency with self loops, and each layer is `hidden` wide.
    """

    layers: Layers = 1
    hidden: Hidden = 64
    dropout: Dropout = 0.1

    tables_per_layer = 5
    layer_effort = 2.5
    taxonomy = Taxonomy("explicit", "same", "unweighted", "high")

    def encoder(self, net: Network) -> Encoder:
        graph = net.graph(self_loops=True)
        widths = [self.dim] + [self.hidden] * (self.layers - 1)
        weights = [net.weight(width, self.hidden) for width in widths]

        def encode(nodes: Tensor | None) -> Tensor:
            hops, x = graph.hops(nodes, self.layers), net.table
            for hop, weight in zip(hops[:-1], weights, strict=False):
                # A weight that narrows comes first, unless the hop would spare it some nodes.
                narrows = hop.nodes is None and len(weight) > self.hidden
                x = hop.spread(x @ weight) if narrows else hop.spread(x) @ weight
                x = net.dropout(x.relu_(), self.dropout, hop.nodes)
            return hops[-1].at_batch(hops[-1].spread(x)) @ weights[-1]

        return encode
