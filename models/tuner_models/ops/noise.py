"""Counter-based random numbers, the same on CPU and CUDA."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.device import kernels


class Noise:
    """A number is a hash of the seed, the step, the draw within the step, and its own position.

    The step lives on the device, so a captured graph draws fresh numbers at each replay.
    """

    def __init__(self, seed: int, device: str | torch.device = "cpu") -> None:
        start = int(np.random.default_rng(seed).integers(1 << 62))
        self._step = torch.tensor([start], device=device)
        self._draws = 0

    def advance(self) -> None:
        """Begin the next step."""
        if self._draws:
            self._step += 1
            self._draws = 0

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Numbers in [0, 1)."""
        return self._draw(shape, dtype, None, 0.0)

    def below(self, bound: int | Tensor, *shape: int) -> Tensor:
        """Whole numbers in [0, bound)."""
        return self.uniform(*shape, dtype=torch.float64).mul_(bound).long()

    def dropout(self, x: Tensor, rate: float, ids: Tensor | None = None) -> Tensor:
        """Inverted dropout. With the rows' `ids`, a row's mask ignores which others are present."""
        return x * self._draw(tuple(x.shape), x.dtype, ids, rate) if rate else x

    def _draw(
        self, shape: tuple[int, ...], dtype: torch.dtype, ids: Tensor | None, drop: float
    ) -> Tensor:
        self._draws += 1
        out = self._step.new_empty(shape, dtype=dtype)
        if out.numel():
            kernels(out).draw(out.view(-1, shape[-1]), self._step, self._draws, ids, drop)
        return out
