"""Adam in one pass over each parameter."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from tuner_models.ops.device import kernels
from tuner_models.ops.lookup import gradient, row_gradients

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam:
    """The update of `torch.optim.Adam`: rows outside the batch still move by their momentum."""

    def __init__(self, parameters: Sequence[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.parameters, self.lr, self.weight_decay = parameters, lr, weight_decay
        self._moments = [p.new_zeros(2, *p.shape) for p in parameters]
        self._zeros: dict[int, Tensor] = {}
        # 1 - beta^step lives on the device, so that a captured step advances it.
        self._corrections = parameters[0].new_zeros(2)
        self._ones = torch.ones_like(self._corrections)
        self._rates = self._ones.new_tensor([1 - beta for beta in BETAS])

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        self._corrections.lerp_(self._ones, self._rates)
        for index, (parameter, moments) in enumerate(
            zip(self.parameters, self._moments, strict=True)
        ):
            touched = None
            if parameter.grad is None:
                touched = [ids for ids, _, _ in row_gradients(parameter)]
                if not touched:
                    continue
                if index not in self._zeros:
                    self._zeros[index] = torch.zeros_like(parameter)
            grad = gradient(parameter, self._zeros.get(index))
            settings = (self.lr, self.weight_decay, *BETAS, EPSILON)
            kernels(grad).adam(parameter, moments, grad, touched, self._corrections, settings)
