"""A polynomial of a sparse matrix, as a factor that is applied and never formed."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from tuner_models.ops.device import kernels
from tuner_models.ops.sparse import Sparse


@dataclass(eq=False)
class Polynomial:
    """Σ_k c_k T_k(I − 2 M Mᵀ), for Chebyshev's T_k and an M with singular values up to 1."""

    matrix: Sparse
    coefficients: list[float]

    def after(self, block: Tensor) -> Tensor:
        """block · self, by Clenshaw's recurrence. The result is a transposed view."""
        x, pull = block.T.contiguous(), kernels(block).pull
        current, previous = x * self.coefficients[-1], torch.zeros_like(x)
        for degree in reversed(range(len(self.coefficients) - 1)):
            twice = 2.0 if degree else 1.0
            previous.sub_(current, alpha=twice).sub_(x, alpha=self.coefficients[degree])
            between = pull(self.matrix.T, current, None)
            following = pull(self.matrix, between, None, None, -2 * twice, previous, -1.0)
            current, previous = following, current
        return current.T

    def state(self) -> dict[str, Tensor]:
        coefficients = torch.tensor(self.coefficients, dtype=torch.float64)
        return self.matrix.state() | {"coefficients": coefficients}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Polynomial:
        return cls(Sparse.from_state(state), state["coefficients"].tolist())
