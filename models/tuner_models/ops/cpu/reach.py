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


def nodes_within(distance: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """The nodes at most `limit` away, and each one's place among them."""
    nodes, position = np.empty(len(distance), np.int64), np.empty(len(distance), np.int32)
    count = _list_nodes(distance.numpy(), limit, nodes, position)
    return torch.from_numpy(nodes[:count]), torch.from_numpy(position)


def restrict(matrix: Sparse, nodes: Tensor, position: Tensor | None) -> tuple[Tensor, ...]:
    """Those rows as indptr, indices (renumbered by `position`), values and entry numbers."""
    starts, columns, values, rows = arrays(matrix.indptr, matrix.indices, matrix.values, nodes)
    indptr, entries = np.zeros(len(rows) + 1, np.int32), np.empty(len(columns), np.int64)
    entries = entries[: _list_entries(starts, rows, indptr, entries)]
    indices = columns.take(entries)
    if position is not None:
        indices = position.numpy().take(indices)
    return tuple(map(torch.from_numpy, (indptr, indices, values.take(entries), entries)))


@kernel
def _spread(indptr: Array, indices: Array, distance: Array, most: int) -> None:
    for hop in range(1, most + 1):
        for node in range(len(distance)):
            if distance[node] == hop - 1:
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    distance[other] = min(distance[other], hop)


@kernel
def _list_nodes(distance: Array, limit: int, nodes: Array, position: Array) -> int:
    count = 0
    for node in range(len(distance)):
        nodes[np.uint64(count)], position[node] = node, count
        count += distance[node] <= limit
    return count


@kernel
def _list_entries(starts: Array, nodes: Array, indptr: Array, entries: Array) -> int:
    count = 0
    for row, node in enumerate(nodes):
        for entry in range(starts[node], starts[node + 1]):
            entries[np.uint64(count)] = entry
            count += 1
        indptr[row + 1] = count
    return count
