"""Kim et al., "Graph Spectral Filtering with Chebyshev Interpolation for Recommendation" (SIGIR
2025)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.graph.gfcf import GFCF, with_low_rank
from tuner_models.scorers import Scorer

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

# An error at an eigenvalue of V is corrected, up to this share that V's own error leaves.
UNCORRECTED = 1e-3


class ChebyCF(Model):
    """A polynomial graph filter plus an ideal low-pass filter, with no training.

        scores = R D_I^-β (Σ_k c_k T_k(I − 2P) + α V Vᵀ) D_I^β

    P is the Gram matrix of D_U^-½ R D_I^-½, and V holds its top `rank` eigenvectors. The c_k
    interpolate a plateau of that `flatness`, up to `order`. β is `item_power`.
    """

    order: Annotated[int, Choice(4, 8, 12), Field(ge=1, le=32)] = 8
    flatness: Annotated[float, Range(1.0, 20.0, log=True), Field(gt=0)] = 1.5
    rank: Annotated[int, Range(8, 512, log=True), Field(ge=1)] = 256
    alpha: Annotated[float, Range(0.0, 0.5), Field(ge=0)] = 0.2
    item_power: Annotated[float, Range(0.0, 0.5), Field(ge=0, le=2)] = 0.4
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.02

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        return [
            {"flatness": 4.0, "rank": 64, "alpha": 0.1, "item_power": 0.2},
            {"flatness": 13.0, "rank": 360, "alpha": 0.07, "item_power": 0.19},
        ]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from numpy.polynomial.chebyshev import chebval

        from tuner_models.graph.spectrum import item_basis
        from tuner_models.ops.degrees import degree_power, scale_by_degrees

        pairs, power = ops.binary(train), self.item_power
        basis = item_basis(pairs, self.rank, ctx)
        normalised, first, last = (
            ops.Sparse.from_scipy(scale_by_degrees(pairs, *powers), ctx.device)
            for powers in ((-0.5, -0.5), (0, -power), (-0.5, power - 0.5))
        )
        image = ops.matmul(normalised, ops.dense(basis, ctx.device))
        values = image.square_().sum(0).numpy(force=True).astype(float)
        exact = self._slope()
        cheaper = self._lower_degree(exact, values.min())
        missed = values * (chebval(1 - 2 * values, exact) - chebval(1 - 2 * values, cheaper))
        chain = [first, normalised.T, ops.Polynomial(normalised, cheaper.tolist()), last]
        scale = degree_power(pairs, 0, -power)
        yield with_low_rank(pairs, chain, scale, basis, self.alpha + missed, power, ctx.device)

    def _slope(self) -> np.ndarray:
        """(h(λ) − h(0)) / λ for the filter h. A constant scores only what a user already has."""
        import numpy as np
        from numpy.polynomial import chebyshev

        # As published, the plateau is sampled at one set of nodes and interpolated at another.
        sampled = chebyshev.chebpts2(self.order + 1).round(3)
        plateau = (0.5 - 0.5 * np.sign(sampled) * np.abs(sampled) ** self.flatness).round(3)
        series = chebyshev.chebfit(chebyshev.chebpts1(self.order + 1), plateau, self.order)
        return chebyshev.chebdiv(series, [0.5, -0.5])[0]

    def _lower_degree(self, exact: np.ndarray, top: float) -> np.ndarray:
        """The shortest series within `tolerance` up to `top`. V takes care of the rest."""
        import numpy as np
        from numpy.polynomial.chebyshev import chebfit, chebval

        values = np.concatenate([np.linspace(0, top, 200), np.linspace(top, 1, 50)])
        weights = np.sqrt(values) * np.repeat([1, UNCORRECTED], [200, 50])
        wanted = chebval(nodes := 1 - 2 * values, exact)
        for degree in range(len(exact) - 1):
            series = chebfit(nodes, wanted, degree, w=weights)
            error = np.linalg.norm(weights * (chebval(nodes, series) - wanted))
            if error < self.tolerance * np.linalg.norm(weights * wanted):
                return series
        return exact

    def memory(self, shape: Shape) -> int:
        return GFCF(rank=self.rank).memory(shape) + 32 * shape.pairs

    def effort(self, shape: Shape) -> float:
        return GFCF(rank=self.rank).effort(shape) + 4e-10 * shape.users * shape.pairs
