"""DGCF: Wang et al., "Disentangled Graph Collaborative Filtering", SIGIR 2020."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import Field, model_validator

from tuner_models import ops
from tuner_models.base import Choice, Shape, Taxonomy
from tuner_models.embedding import Embedding, Layers, Network

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder, Loss


SAMPLE = 128  # users, and as many items, for the independence term
TINY = 1e-8  # keeps the slope of a square root finite


class DGCF(Embedding):
    """Vectors split into intents, each with edge weights found by routing; z is the layers' mean.

    A round takes P = softmax of an edge's logits over intents, h = D^-½ P D^-½ H for each intent,
    and adds unit(h_v) · tanh(unit(H_w)) to the logits, outside the gradient. The loss adds the
    distance correlation of neighbouring intents, over a random sample of nodes.
    """

    layers: Layers = 2
    intents: Annotated[int, Field(ge=1)] = 4
    rounds: Annotated[int, Field(ge=1, le=16)] = 2
    independence: Annotated[float, Choice(0.0, 1e-4, 1e-2), Field(ge=0)] = 1e-2

    penalises_table = True
    grown = ("batch", "lr")
    tables_per_layer = 5
    layer_effort = 15.0
    taxonomy = Taxonomy("explicit", "different", "weighted", "low")

    @model_validator(mode="after")
    def _intents_share_the_width(self) -> DGCF:
        if self.dim % self.intents:
            raise ValueError(f"dim={self.dim} must be a multiple of intents={self.intents}")
        return self

    def encoder(self, net: Network) -> Encoder:
        # Each round widens a node's reach by two hops, so restricting to a batch would save little.
        (hop,) = net.graph().hops(None, 1)
        start = net.table.new_zeros(len(hop.matrix.indices), self.intents)

        def encode(nodes: Tensor | None) -> Tensor:
            x, logits, total = net.table, start, ops.rows(net.table, nodes)
            for layer in range(self.layers):
                keys = ops.unit(x.detach(), self.intents).tanh_()
                for round_ in range(self.rounds):
                    last = round_ == self.rounds - 1
                    h = hop.spread(x if last else x.detach(), hop.normalised(ops.softmax(logits)))
                    if not (last and layer == self.layers - 1):
                        queries = ops.unit(h.detach(), self.intents)
                        logits = logits + hop.matrix.entry_dots(queries, keys, self.intents)
                x, total = h, total + ops.rows(h, nodes)
            return total / (self.layers + 1)

        return encode

    def objective(self, net: Network, encode: Encoder) -> Loss:
        import torch

        if not self.independence or self.intents == 1:
            return super().objective(net, encode)

        def loss(triples: Tensor) -> Tensor:
            users, items = (net.noise.below(count, SAMPLE) for count in net.train.shape)
            nodes = self.scored(triples)
            vectors = encode(torch.cat([nodes.flatten(), users, items + net.users]))
            batch, sample = vectors.split([nodes.numel(), 2 * SAMPLE])
            ranking = self.ranking_loss(batch.view(*nodes.shape, -1), ops.rows(net.table, nodes))
            return ranking + self.independence * _dependence(sample, self.intents)

        return loss

    def memory(self, shape: Shape) -> int:
        return super().memory(shape) + 8 * shape.pairs * self.intents * (6 + self.layers)


def _dependence(vectors: Tensor, intents: int) -> Tensor:
    """The summed distance correlations of neighbouring intents, over K(K+1)/2."""
    x = vectors.view(len(vectors), intents, -1).transpose(0, 1)
    squares = x.square().sum(2, keepdim=True)
    distances = ((squares + squares.mT).baddbmm(x, x.mT, alpha=-2).relu() + TINY).sqrt()
    means = distances.mean(2, keepdim=True)
    centred = (distances - means - (means - means.mean(1, keepdim=True)).mT).flatten(1)
    spreads = (centred.square().mean(1) + TINY).sqrt()
    shared = ((centred[:-1] * centred[1:]).mean(1).relu() + TINY).sqrt()
    return (shared / (spreads[:-1] * spreads[1:]).sqrt()).sum() / (intents * (intents + 1) / 2)
