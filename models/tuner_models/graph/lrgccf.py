"""LR-GCCF: Chen et al., "Revisiting Graph Based Collaborative Filtering", AAAI 2020."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from tuner_models import ops
from tuner_models.base import Choice, Taxonomy
from tuner_models.embedding import Embedding, Layers, Network, Penalty, Rate

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder


class LRGCCF(Embedding):
    """Linear layers with a residual prediction: z = [H_0 ‖ … ‖ H_L].

    A layer is Â H with self loops as published ("symmetric"), or A H with each row scaled to
    length one as in the audit ("unit").
    """

    layers: Layers = 4
    normalise: Annotated[Literal["symmetric", "unit"], Choice("symmetric", "unit")] = "symmetric"
    lr: Rate = 3e-3
    l2: Penalty = 3e-2

    initial_spread = 0.01
    tables_per_layer = 5
    joins_layers = True
    grown = ("batch", "lr")
    layer_effort = 1.3
    taxonomy = Taxonomy("explicit", "same and different", "unweighted", "low")

    def encoder(self, net: Network) -> Encoder:
        import torch

        to_unit = self.normalise == "unit"
        graph = net.graph(power=0) if to_unit else net.graph(self_loops=True)

        def encode(nodes: Tensor | None) -> Tensor:
            x, parts = net.table, [ops.rows(net.table, nodes)]
            for hop in graph.hops(nodes, self.layers):
                x = ops.unit(hop.spread(x)) if to_unit else hop.spread(x)
                parts.append(hop.at_batch(x))
            return torch.cat(parts, -1)

        return encode
