"""The VNN as one would write it in plain torch: a dense S, linear layers and torch's Adam.

It starts from the same graph, weights and masks as ours. Tests compare values and gradients;
benchmarks time `plain_fit`.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import nn

from tuner_models import ops
from tuner_models.scorers import Deferred
from tuner_models.vnn.masked_training import RANKING_WEIGHT
from tuner_models.vnn.setup import Setup


class Plain(nn.Module):
    """Signals are [batch, nodes, features]."""

    def __init__(self, network, inputs):
        super().__init__()
        self.network, self.node_traits = network, inputs.node_traits.T
        self.shift = (
            inputs.shift.to_dense() if isinstance(inputs.shift, ops.Sparse) else inputs.shift
        )
        self.linears = nn.ModuleList()
        for matrix in network.parameters:
            linear = nn.Linear(matrix.shape[1] - 1, matrix.shape[0], device=matrix.device)
            linear.load_state_dict({"weight": matrix[:, :-1], "bias": matrix[:, -1]})
            self.linears.append(linear)

    def taps(self, x):
        found = [x]
        for _ in range(self.network.taps - 1):
            found.append(torch.einsum("ij,bjf->bif", self.shift, found[-1]))
        return torch.cat(found, 2)

    def forward(self, x, sample_traits):
        first, *later, readout = self.linears
        shape = (*x.shape[:2], -1)
        traits = self.node_traits.expand(shape), sample_traits[:, None].expand(shape)
        features = torch.cat([self.taps(x), *traits], 2)
        hidden = first((features - self.network.centre) / self.network.spread).relu()
        for layer in later:
            hidden = layer(self.taps(hidden)).relu()
        return readout(hidden)

    def loss(self, masked, batch):
        known = masked.kept[:, batch].permute(1, 2, 0)
        hidden = masked.mask > masked.noise.uniform(known.shape[1], len(batch)).T
        shown = known * ~hidden[..., None]
        if masked.held is None:
            target, unknown = known * hidden[..., None], shown[..., 0] == 0
        else:
            target, unknown = masked.held[:, batch].permute(1, 2, 0), known[..., 0] == 0
        output = self(shown / (1 - masked.mask), masked.traits[:, batch].T)
        ranking = ((output[..., 0] - target[..., 0] / masked.rate**0.5) ** 2 * unknown).mean()
        if output.shape[2] == 1:
            return ranking
        rating = ((output[..., 1] - target[..., 1]) ** 2 * target[..., 0]).mean() / masked.rate
        return rating + RANKING_WEIGHT * ranking

    def matrices(self, of=lambda parameter: parameter.detach()):
        """The weights, or with `of` their gradients, in our layout."""
        return [torch.column_stack([of(each.weight), of(each.bias)]) for each in self.linears]


def plain_fit(model, train, ctx):
    """Like `model.fit`, on the same batches, with torch's fused Adam."""
    setup = Setup(model, train, ctx)
    masked, average = setup.masked, None
    plain = Plain(setup.network, masked.inputs)
    optimiser = torch.optim.Adam(plain.parameters(), model.lr, fused=True)
    for epoch in range(1, model.epochs + 1):
        batches = masked.batches()
        masked.noise.advance()
        for batch in batches:
            optimiser.zero_grad()
            plain.loss(masked, batch).backward()
            optimiser.step()
            masked.noise.advance()
        *layers, readout = plain.matrices()
        trained = replace(setup.network, layers=layers, readout=readout)
        average = trained.averaged(average, 3 / (epoch + 2))
        yield Deferred(partial(setup.scorer, average), setup.sparsity)
