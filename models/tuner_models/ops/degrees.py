"""Scaling an interaction matrix by its degrees."""

import numpy as np
from scipy.sparse import csr_array


def degree_power(matrix: csr_array, axis: int, power: float) -> np.ndarray:
    """Entries per row (axis 1) or column (axis 0) to a power. An empty one counts as 1."""
    if axis == 1:
        counts = np.diff(matrix.indptr)
    else:
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.maximum(counts, 1.0) ** power


def scale_by_degrees(matrix: csr_array, rows: float, columns: float) -> csr_array:
    """D_rows^rows · matrix · D_columns^columns, in float64."""
    values = np.repeat(degree_power(matrix, 1, rows), np.diff(matrix.indptr))
    values *= degree_power(matrix, 0, columns)[matrix.indices] * matrix.data
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def graph_sparsity(edges: int, nodes: int) -> float:
    """The share of zeros off the diagonal of a directed graph without self loops."""
    return 1 - edges / max(nodes * (nodes - 1), 1)
