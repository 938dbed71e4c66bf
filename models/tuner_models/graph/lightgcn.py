"""LightGCN: He et al., "Simplifying and Powering Graph Convolution Network", SIGIR 2020."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from tuner_models.base import Choice, Range, Shape, Taxonomy, Value
from tuner_models.embedding import SMALL_DATA, Embedding, Layers, Network

if TYPE_CHECKING:
    from tuner_models.embedding import Encoder


class LightGCN(Embedding):
    """Linear propagation with no weights: z = Σ_l a_l Â^l E, where Â = D^-r A D^-s.

    a_l is 1/(L+1) as published ("mean"), or 1/(l+1) as in the audit ("harmonic"). r is
    `receiver_power` and s `sender_power`, both ½ as published.
    """

    layers: Layers = 4
    l2: Annotated[float, Range(1e-4, 3e-2, log=True), Field(ge=0)] = 1e-3
    layer_weights: Annotated[Literal["mean", "harmonic"], Choice("mean", "harmonic")] = "mean"
    receiver_power: Annotated[float, Range(0.4, 0.7), Field(ge=-1, le=1)] = 0.5
    sender_power: Annotated[float, Range(0.2, 0.6), Field(ge=-1, le=1)] = 0.5

    penalises_table = True
    grown = ("batch", "lr")
    taxonomy = Taxonomy("explicit", "different", "unweighted", "low")

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        softmax: dict[str, Value] = {"loss": "softmax", "l2": 1e-4, "lr": 0.01, "layers": 2}
        softmax |= {"receiver_power": 0.6, "sender_power": 0.3}
        temperatures = (0.2, 0.12, 0.3) if shape.pairs <= SMALL_DATA else (0.12, 0.2)
        return [softmax | {"temperature": each} for each in temperatures]

    def encoder(self, net: Network) -> Encoder:
        graph = net.graph(power=self.receiver_power, sender_power=self.sender_power)
        count = self.layers + 1
        weights = [1 / (count if self.layer_weights == "mean" else hop + 1) for hop in range(count)]
        return lambda nodes: graph.smooth(net.table, weights, nodes)
