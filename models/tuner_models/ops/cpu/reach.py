"""The part of a graph that a batch reaches."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.cpu.launch import arrays, kernel

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.sparse import Sparse


def distances(matrix: Sparse, batch: Tensor, most: int, far: int) -> Tensor:
    """Each node's hops from the batch as int8, or `far` if more than `most`."""
    distance = np.full(matrix.columns, far, np.int8)
    distance[batch.numpy()] = 0
    _spread(*arrays(matrix.indptr, matrix.indices), distance, most)
    return torch.from_numpy(distance)


def restrict(matrix: Sparse, nodes: Tensor, position: Tensor | None) -> tuple[Tensor, ...]:
    """Those rows as indptr, indices (renumbered by `position`), values and entry numbers."""
    starts = matrix.indptr.numpy()
    indptr = np.zeros(len(nodes) + 1, np.int32)
    np.cumsum(starts[nodes.numpy() + 1] - starts[nodes.numpy()], out=indptr[1:])
    entries = np.empty(indptr[-1], np.int64)
    _entries(starts, nodes.numpy(), indptr, entries)
    indices = matrix.indices.numpy().take(entries)
    if position is not None:
        indices = position.numpy().take(indices)
    return tuple(
        map(torch.from_numpy, (indptr, indices, matrix.values.numpy().take(entries), entries))
    )


@kernel
def _spread(indptr: Array, indices: Array, distance: Array, most: int) -> None:
    for hop in range(1, most + 1):
        for node in range(len(distance)):
            if distance[node] == hop - 1:
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    distance[other] = min(distance[other], hop)


@kernel
def _entries(starts: Array, nodes: Array, indptr: Array, entries: Array) -> None:
    for row, node in enumerate(nodes):
        for entry in range(indptr[row], indptr[row + 1]):
            entries[entry] = starts[node] + entry - indptr[row]
