"""Interactions as graph signals: one row per sample, one column per node."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tuner_models.classic.biases import Biases


@dataclass(frozen=True)
class Baseline:
    """A rating is `centre + node + sample + unit × signal`; the three terms are in ratings."""

    centre: float
    nodes: np.ndarray
    samples: np.ndarray
    unit: float

    @classmethod
    def of(cls, train: csr_array, side: str, debias: bool, span: tuple[float, float]) -> Baseline:
        """Without biases, the `span` of the ratings maps to [−1, 1], as in the thesis."""
        low, high = span
        centre, users, items = (low + high) / 2, np.zeros(train.shape[0]), np.zeros(train.shape[1])
        if debias:
            centre, users, items = Biases().solve(train)
        nodes, samples = (users, items) if side == "user" else (items, users)
        return cls(centre, nodes, samples, (high - low) / 2 or 1.0)

    def signals(self, ratings: csr_array) -> csr_array:
        """Of [samples, nodes] ratings. A signal of zero stays stored."""
        expected = np.repeat(self.samples, np.diff(ratings.indptr)) + self.nodes[ratings.indices]
        return with_values(ratings, (ratings.data - self.centre - expected) / self.unit)


def with_values(pattern: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def oriented(train: csr_array, side: str) -> csr_array:
    """[samples, nodes]: on the user graph, each item is a sample."""
    return train.T.tocsr() if side == "user" else train


def divide(train: csr_array, share: float) -> tuple[csr_array, csr_array]:
    """The kept and the held-out entries. The draw is fixed, so that trials share their graphs."""
    held = np.random.default_rng(0).permutation(train.nnz) < int(share * train.nnz)
    return _entries(train, ~held), _entries(train, held)


def _entries(matrix: csr_array, chosen: np.ndarray) -> csr_array:
    indptr = np.r_[0, chosen.cumsum()][matrix.indptr]
    return csr_array((matrix.data[chosen], matrix.indices[chosen], indptr), shape=matrix.shape)
