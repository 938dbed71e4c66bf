"""LightGCN: He et al., "Simplifying and Powering Graph Convolution Network", SIGIR 2020."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from tuner_models.base import Choice, Range, Taxonomy
from tuner_models.embedding import Embedding, Layers, Network

if TYPE_CHECKING:
    from tuner_models.embedding import Encoder


class LightGCN(Embedding):
    """Linear propagation with no weights: z = Σ_l a_l Â^l E, where Â = D^-½ A D^-½.

    a_l is 1/(L+1) as published ("mean"), or 1/(l+1) as in the audit ("harmonic").
    """

    layers: Layers = 4
    l2: Annotated[float, Range(1e-4, 3e-2, log=True), Field(ge=0)] = 1e-3
    layer_weights: Annotated[Literal["mean", "harmonic"], Choice("mean", "harmonic")] = "mean"

    penalises_table = True
    grown = ("batch", "lr")
    taxonomy = Taxonomy("explicit", "different", "unweighted", "low")

    def encoder(self, net: Network) -> Encoder:
        graph, count = net.graph(), self.layers + 1
        weights = [1 / (count if self.layer_weights == "mean" else hop + 1) for hop in range(count)]
        return lambda nodes: graph.smooth(net.table, weights, nodes)
