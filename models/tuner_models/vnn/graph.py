"""From signals to a graph: their covariance, its sparse inverse, and the shift operator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from tuner_models.cache import Cache
from tuner_models.ops import binary
from tuner_models.ops.degrees import scale_by_degrees
from tuner_models.vnn.signals import with_values

if TYPE_CHECKING:
    from tuner_models.cache import Arrays

GAP = 1e-5  # per node; far below anything that changes a prediction


@dataclass(frozen=True)
class Covariance:
    """The covariance of the `nodes` most active columns of [samples, nodes] `signals`.

    The other fields are the model's, but for `scale`, which multiplies the whole matrix.
    """

    signals: csr_array
    nodes: int
    estimator: str
    presence: float
    power: float
    damping: float
    ridge: float
    scale: float = 1.0

    @property
    def key(self) -> tuple[object, ...]:
        return (
            self.nodes,
            self.estimator,
            self.presence,
            self.power,
            self.damping,
            self.ridge,
            self.scale,
        )

    @cached_property
    def active(self) -> np.ndarray:
        counts = np.bincount(self.signals.indices, minlength=self.signals.shape[1])
        return np.sort(np.argsort(-counts, kind="stable")[: self.nodes])

    @cached_property
    def weights(self) -> np.ndarray:
        weights = scale_by_degrees(binary(self.signals[:, self.active]), -self.damping, -self.power)
        return self.scale / weights.data.mean() * weights.data

    @cached_property
    def views(self) -> list[csr_array]:
        """The weighted signals, and where there are any: the matrix sums their covariances."""
        values, weights = self.signals[:, self.active], self.weights
        views = [with_values(values, weights**0.5 * values.data)]
        return views + [with_values(values, (self.presence * weights) ** 0.5)] * (self.presence > 0)

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = estimate(self.views[0], self.estimator)
        for view in self.views[1:]:
            matrix += estimate(view, self.estimator)
        matrix[np.diag_indices_from(matrix)] += self.ridge * matrix.diagonal().mean()
        return matrix

    @property
    def one_sample(self) -> float:
        """What one lightly weighted sample adds to the covariance of two nodes that it touches."""
        square = np.mean(self.signals.data**2) + self.presence
        return square * np.quantile(self.weights, 0.05) / self.signals.shape[0]


def estimate(values: csr_array, estimator: str) -> np.ndarray:
    if estimator != "empirical":
        from sklearn import covariance

        return getattr(covariance, estimator)(values.toarray())[0]
    # scikit-learn's `empirical_covariance`, without making the samples dense.
    matrix = (values.T @ values).toarray(order="C")
    matrix /= values.shape[0]
    means = values.sum(0) / values.shape[0]
    matrix -= np.outer(means, means)
    np.fill_diagonal(matrix, matrix.diagonal().clip(0))  # a constant node may round below zero
    return matrix


def penalty(covariance: Covariance, neighbours: int, cache: Cache) -> float:
    """The λ that `neighbours` of a node's covariances exceed, on average over the nodes.

    It is rounded to a ladder of four steps an octave, so that trials share their graphs.
    """

    def ladder() -> Arrays:
        sizes = np.abs(covariance.matrix, dtype=np.float32)
        np.fill_diagonal(sizes, 0)
        sizes = np.sort(sizes, axis=None)[::-1]
        # Under the floor, sparse data would join nodes that share no sample, by their means alone.
        return {"sizes": np.maximum(sizes[:: covariance.nodes], covariance.one_sample / 4 or 1.0)}

    sizes = cache.get(covariance.signals, ("vnn.ladder", *covariance.key), ladder)["sizes"]
    return on_ladder(float(sizes[min(neighbours, len(sizes) - 1)]))


def on_ladder(lam: float) -> float:
    return 2 ** (round(4 * math.log2(lam)) / 4)


@dataclass(frozen=True)
class Graph:
    """A symmetric matrix over all nodes, with empty rows for those left out, and its figures."""

    matrix: csr_array
    facts: dict[str, float]

    @classmethod
    def of(
        cls, covariance: Covariance, kind: str, lam: float, cache: Cache, warm: bool = False
    ) -> Graph:
        """`warm` starts from the solution at the next power of four, which a sweep over λ shares.

        That start is computed if it is not cached, so the result never depends on the cache.
        """

        def compute() -> Arrays:
            if kind == "covariance":
                matrix, figures = _thresholded(covariance.matrix, lam)
            else:
                start, active = None, covariance.active
                if warm:
                    anchor = 4.0 ** (math.floor(math.log(lam, 4)) + 1)
                    start = cls.of(covariance, kind, anchor, cache).matrix[active][:, active]
                matrix, figures = _precision(covariance.matrix, lam, start)
            rows, columns = (covariance.active.astype(np.int32)[at] for at in matrix.coords)
            return {"values": matrix.data, "rows": rows, "columns": columns} | {
                name: np.array([value]) for name, value in figures.items()
            }

        arrays = dict(
            cache.get(covariance.signals, ("vnn", kind, lam, warm, *covariance.key), compute)
        )
        values, rows, columns = (arrays.pop(name) for name in ("values", "rows", "columns"))
        size = covariance.signals.shape[1]
        facts = {"lam": lam, "edges": int(np.count_nonzero(rows < columns))}
        facts |= {name: array.item() for name, array in sorted(arrays.items())}
        return cls(csr_array((values, (rows, columns)), shape=(size, size)), facts)

    def shift(self, kind: str, form: str) -> csr_array:
        """The operator S, where (S x)_i is what node i hears from its neighbours."""
        if form == "spectral":
            return self.matrix / _largest_eigenvalue(self.matrix)
        diagonal = self.matrix.diagonal()
        edges = self.matrix - diags_array(diagonal)
        inverse = 1 / np.where(diagonal > 0, diagonal, 1)
        if kind == "precision":
            return csr_array(diags_array(-inverse) @ edges)  # each node regressed on the others
        edges = csr_array(diags_array(inverse**0.5) @ edges @ diags_array(inverse**0.5))
        return edges / _largest_eigenvalue(edges)


def _precision(
    covariance: np.ndarray, lam: float, start: csr_array | None
) -> tuple[coo_array, dict[str, float]]:
    from tuner_models.vnn.glasso import graphical_lasso

    solution = graphical_lasso(covariance, lam, tolerance=GAP, start=start)
    return solution.precision.tocoo(), {"gap": solution.gap, "fit_cost": solution.misfit}


def _thresholded(covariance: np.ndarray, lam: float) -> tuple[coo_array, dict[str, float]]:
    """Every entry off the diagonal moved towards zero by λ."""
    removed = covariance.clip(-lam, lam)
    np.fill_diagonal(removed, 0)
    misfit = float(np.linalg.norm(removed))
    return coo_array(np.subtract(covariance, removed, out=removed)), {"fit_cost": misfit}


def _largest_eigenvalue(matrix: csr_array) -> float:
    """In size, by power iteration: it only sets a scale, so a few digits are enough."""
    vector, size = np.random.default_rng(0).random(matrix.shape[0]), 1.0
    for _ in range(30):
        vector = matrix @ vector
        size = float(np.linalg.norm(vector)) or 1.0
        vector /= size
    return size
