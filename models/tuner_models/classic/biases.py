"""The mean rating plus a bias for each user and item (Koren, 2008), the baseline for RMSE.

minimise  Σ (r_ui − μ − b_u − b_i)² + user_penalty Σ b_u² + item_penalty Σ b_i²
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Context, Model, Range
from tuner_models.scorers import Products, Scorer

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array


class Biases(Model):
    """The mean rating plus a shrunken bias for each user and item."""

    tasks: ClassVar[tuple[str, ...]] = ("rating",)

    user_penalty: Annotated[float, Range(0.5, 50.0, log=True), Field(gt=0)] = 5.0
    item_penalty: Annotated[float, Range(0.5, 50.0, log=True), Field(gt=0)] = 3.0

    def solve(self, train: csr_array) -> tuple[float, np.ndarray, np.ndarray]:
        """μ, the users' biases and the items', by conjugate gradients on the normal equations."""
        import numpy as np
        from scipy.sparse import block_array, csr_array, diags_array
        from scipy.sparse.linalg import cg

        mean = float(train.data.mean(dtype=np.float64))
        seen, centred = (
            csr_array((values, train.indices, train.indptr), shape=train.shape)
            for values in (np.ones(train.nnz), train.data.astype(np.float64) - mean)
        )
        counts = np.r_[seen.sum(1) + self.user_penalty, seen.sum(0) + self.item_penalty]
        normal = block_array([[None, seen], [seen.T, None]]) + diags_array(counts)
        totals = np.r_[centred.sum(1), centred.sum(0)]
        biases, unfinished = cg(normal, totals, rtol=1e-9, M=diags_array(1 / counts))
        if unfinished:
            raise ArithmeticError("the biases did not converge; raise their penalties")
        return mean, biases[: train.shape[0]], biases[train.shape[0] :]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        import numpy as np

        mean, users, items = self.solve(train)
        left, right = np.c_[mean + users, np.ones_like(users)], np.c_[np.ones_like(items), items]
        yield Products([ops.dense(left, ctx.device), ops.dense(right.T, ctx.device)])
