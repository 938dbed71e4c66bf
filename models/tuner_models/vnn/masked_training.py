"""Masked reconstruction: the signals that the network trains on, and its loss."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_models import ops
from tuner_models.vnn.network import FilterNetwork, Inputs, channels, features

# A few hundred weights need no more than this, however large the data. In nodes × samples:
POOL_CELLS = 1 << 24
EPOCH_CELLS = 1 << 21
EXAMPLE_CELLS = 1 << 18

RANKING_WEIGHT = 0.1  # of the ranking head's loss, when ratings are predicted too


class MaskedTraining:
    """Hide `mask` of the entries of `kept`, and predict `held`, or without it the hidden ones."""

    def __init__(
        self,
        inputs: Inputs,
        kept: csr_array,
        held: csr_array | None,
        *,
        mask: float,
        batch: int,
        seed: int,
    ) -> None:
        self.inputs, self.mask = inputs, mask
        self.device = inputs.node_traits.device
        self.noise = ops.Noise(seed, self.device)
        self._rng = np.random.default_rng(seed)
        samples, nodes = kept.shape
        batch = min(batch, samples)
        pool = self._rng.permutation(samples)[: max(POOL_CELLS // nodes, batch)]
        self._epoch = max(min(len(pool), EPOCH_CELLS // nodes) // batch, 1), batch
        self.kept = self._dense(kept[pool])
        self.held = None if held is None else self._dense(held[pool])
        self.traits = inputs.sample_traits[:, torch.tensor(pool, device=self.device)]
        targets = mask * kept.nnz if held is None else held.nnz
        self.rate = min(max(targets, 1) / (samples * nodes), 0.5)  # of targets among the cells
        self._errors = torch.zeros(2, device=self.device)

    def _dense(self, signals: csr_array) -> Tensor:
        """[channels, samples, nodes], so that a batch gathers whole rows."""
        return channels(ops.Sparse.from_scipy(signals.T, self.device), self.inputs.rated)

    def example(self, taps: int) -> Tensor:
        some = slice(max(EXAMPLE_CELLS // self.kept.shape[2], 32))
        return features(self.inputs, self.kept[:, some].mT, self.traits[:, some], taps)

    def batches(self) -> Tensor:
        steps, batch = self._epoch
        drawn = self._rng.permutation(self.kept.shape[1])[: steps * batch]
        return torch.from_numpy(drawn.reshape(steps, batch)).to(self.device, non_blocking=True)

    def take_errors(self) -> Tensor:
        """The sum of squared rating errors since the last call, and their count."""
        errors = self._errors.clone()
        self._errors.zero_()
        return errors

    def loss(self, network: FilterNetwork, batch: Tensor) -> Tensor:
        known = self.kept.index_select(1, batch).mT.contiguous()
        shown = known * (self.noise.uniform(*known.shape[1:]) >= self.mask)
        if self.held is None:
            target, unknown = known - shown, 1 - shown[0]
        else:
            target, unknown = self.held.index_select(1, batch).mT.contiguous(), 1 - known[0]
        # Scaled as in dropout, since nothing is hidden when the network is put to use.
        output = network(self.inputs, shown / (1 - self.mask), self.traits[:, batch])
        # Targets are rare, so they are scaled to a mean square of one.
        loss = ((output[0] - target[0] * self.rate**-0.5).square() * unknown).mean()
        if not self.inputs.rated:
            return loss
        squares = ((output[1] - target[1]).square() * target[0]).sum()
        self._errors += torch.stack([squares.detach(), target[0].sum()])
        return squares / (self.rate * unknown.numel()) + RANKING_WEIGHT * loss
