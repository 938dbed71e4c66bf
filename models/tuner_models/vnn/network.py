"""The filter bank. Features are [channels, nodes, batch], so that mixing them is one product."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_models import ops
from tuner_models.vnn.signals import Baseline

DENSE_FROM = 0.4  # the share of non-zeros from which a dense product is faster


@dataclass(frozen=True)
class Inputs:
    """What the network reads of a data set, on the device."""

    shift: Tensor | ops.Sparse
    signals: ops.Sparse  # [samples, nodes]
    node_traits: Tensor  # [traits, nodes]: for ratings the bias, then measures of activity
    sample_traits: Tensor  # [traits, samples], the same

    @classmethod
    def of(
        cls, shift: csr_array, signals: csr_array, baseline: Baseline | None, device: str
    ) -> Inputs:
        counts = np.bincount(signals.indices, minlength=signals.shape[1])
        activity = np.diff(signals.indptr)
        # With the mean signal and its first hop, the network can centre what it hears.
        means = counts / signals.shape[0]
        nodes = [np.log1p(counts), means, shift @ means]
        samples = [np.log1p(activity)]
        if baseline:
            nodes.insert(0, baseline.nodes / baseline.unit)
            samples.insert(0, baseline.samples / baseline.unit)
        return cls(
            on_device(shift, device),
            ops.Sparse.from_scipy(signals, device),
            ops.dense(np.array(nodes), device),
            ops.dense(np.array(samples), device),
        )

    @property
    def rated(self) -> bool:
        return len(self.sample_traits) == 2


def on_device(shift: csr_array, device: str) -> Tensor | ops.Sparse:
    sparse = ops.Sparse.from_scipy(shift, device)
    return sparse.to_dense() if shift.nnz >= DENSE_FROM * shift.shape[0] ** 2 else sparse


def channels(signals: ops.Sparse, rated: bool) -> Tensor:
    """[channels, nodes, samples]: one for each interaction, then for ratings the signal."""
    dense = signals.values.new_zeros(1 + rated, signals.columns, signals.shape[0])
    where = signals.indices, signals.row_of_entry
    dense[0][where] = 1
    if rated:
        dense[1][where] = signals.values
    return dense


def hops(shift: Tensor | ops.Sparse, x: Tensor, taps: int) -> list[Tensor]:
    """x, S x, ... , S^(taps − 1) x."""
    found = [x]
    for _ in range(taps - 1):
        wide = found[-1].transpose(0, 1).flatten(1)
        found.append(ops.matmul(shift, wide).view(x.shape[1], x.shape[0], -1).transpose(0, 1))
    return found


def features(
    inputs: Inputs, x: Tensor, sample_traits: Tensor, taps: int, nodes: slice = slice(None)
) -> Tensor:
    """The first layer's input at `nodes`: every tap of `x`, and the traits of node and sample."""
    found = [hop[:, nodes] for hop in hops(inputs.shift, x, taps)]
    shape = (-1, *found[0].shape[1:])
    node_traits = inputs.node_traits[:, nodes, None]
    return torch.cat([*found, node_traits.expand(shape), sample_traits[:, None].expand(shape)])


@dataclass(frozen=True)
class FilterNetwork:
    """`layers` and `readout` are matrices whose last column is the bias."""

    layers: list[Tensor]
    readout: Tensor
    centre: Tensor  # of the first layer's input, which is standardised
    spread: Tensor
    taps: int

    @classmethod
    def new(
        cls, example: Tensor, heads: int, taps: int, width: int, depth: int, seed: int
    ) -> FilterNetwork:
        """Weights start uniform in ±1/√inputs; `example` features set the standardisation."""
        generator = torch.Generator().manual_seed(seed)

        def weights(outputs: int, inputs: int, gain: float = 1.0) -> Tensor:
            drawn = 2 * torch.rand(outputs, inputs + 1, generator=generator) - 1
            return (gain * inputs**-0.5 * drawn).to(example.device).requires_grad_()

        layers = [weights(width, n) for n in [len(example)] + [taps * width] * (depth - 1)]
        spread, centre = torch.std_mean(example.flatten(1), dim=1, correction=0)
        spread = torch.where(spread > 1e-6, spread, 1)
        readout = weights(heads, width, 0.1)
        return cls(layers, readout, centre, spread, taps)

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.layers, self.readout]

    def on_signal_alone(self) -> FilterNetwork:
        """Blind to all but the taps of the last channel, as an infinite spread zeroes an input."""
        heads = len(self.readout)
        taps = slice(heads - 1, heads * self.taps, heads)
        spread = torch.full_like(self.spread, torch.inf)
        spread[taps] = self.spread[taps]
        return replace(self, spread=spread)

    def averaged(self, past: FilterNetwork | None, share: float) -> FilterNetwork:
        """A copy outside the gradient, with `share` of these weights and the rest from `past`."""
        pairs = zip((past or self).parameters, self.parameters, strict=True)
        *layers, readout = (old.detach().lerp(new.detach(), share) for old, new in pairs)
        return replace(self, layers=layers, readout=readout)

    def __call__(
        self, inputs: Inputs, x: Tensor, sample_traits: Tensor, nodes: slice = slice(None)
    ) -> Tensor:
        """[heads, nodes, batch]: how likely an interaction is, then for ratings the signal."""
        first, *later = self.layers
        reach = slice(None) if later else nodes
        # Standardising the small matrix spares a pass over the large input.
        scaled = first[:, :-1] / self.spread
        found = features(inputs, x, sample_traits, self.taps, reach)
        hidden = _mix(scaled, first[:, -1] - scaled @ self.centre, found).relu_()
        for depth, layer in enumerate(later, 1):
            reach = nodes if depth == len(later) else slice(None)
            found = torch.cat([hop[:, reach] for hop in hops(inputs.shift, hidden, self.taps)])
            hidden = _mix(layer[:, :-1], layer[:, -1], found).relu_()
        return _mix(self.readout[:, :-1], self.readout[:, -1], hidden)


def _mix(weights: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    return torch.addmm(bias[:, None], weights, x.flatten(1)).view(-1, *x.shape[1:])
