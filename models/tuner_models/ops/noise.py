"""Counter-based random numbers, the same on CPU and CUDA."""

from __future__ import annotations

from typing import Any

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
        self._draws += 1
        out = self._step.new_empty(shape, dtype=dtype)
        kernels(out).draw(out, self._step, self._draws)
        return out

    def below(self, bound: int | Tensor, *shape: int) -> Tensor:
        """Whole numbers in [0, bound)."""
        return self.uniform(*shape, dtype=torch.float64).mul_(bound).long()

    def dropout(self, x: Tensor, rate: float, ids: Tensor | None = None) -> Tensor:
        """Inverted dropout. With the rows' `ids`, a row's mask ignores which others are present."""
        if not rate:
            return x
        self._draws += 1
        return _Dropout.apply(x, (self._step, self._draws, ids, rate))


class _Dropout(torch.autograd.Function):
    """Keeps no mask: the backward pass draws it again, so it must run before the next step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, draw: tuple[Any, ...]) -> Tensor:
        ctx.draw = draw
        return kernels(x).drop(x.contiguous(), *draw)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return kernels(grad).drop(grad.contiguous(), *ctx.draw), None
