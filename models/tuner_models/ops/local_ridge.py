"""A sparse approximation of a ridge filter: each item is regressed on its nearest items alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array, diags_array

from tuner_models.ops.cpu.launch import kernel
from tuner_models.ops.neighbours import CHUNK, nearest

STORED = 3  # entries kept in a row of the Gram matrix, for each neighbour
MOST_STEPS, RESIDUAL = 12, 1e-4  # of conjugate gradients; the squared share at which they end


def local_inverse(
    scaled: csr_array, penalty: float, neighbours: int, threads: int
) -> tuple[csr_array, np.ndarray]:
    """Estimates λ (XᵀX + λ I)^-1 for X = `scaled`: its entries off the diagonal, and that."""
    items = scaled.shape[1]
    lengths = np.sqrt(np.bincount(scaled.indices, scaled.data**2, items) + penalty)
    unit = scaled @ diags_array(1 / lengths)  # so that the regularised Gram matrix has a unit one
    gram = nearest(unit.T.tocsr(), unit, STORED * neighbours, threads=threads)
    arrays = gram.indptr.astype(np.int64), gram.indices.astype(np.uint32), gram.data
    starts = np.append(0, np.diff(gram.indptr).clip(max=neighbours).cumsum())
    found = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    diagonal = np.empty(items, np.float32)

    def chunk(start: int) -> None:
        _regress(arrays, start, min(start + CHUNK, items), found, diagonal)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(chunk, range(0, items, CHUNK)))
    one_way = csr_array((found[2], found[1], starts.astype(np.int32)), (items, items))
    one_way.sort_indices()
    # The inverse is symmetric, so an entry serves both its items. Two estimates are averaged.
    pattern = one_way.sign().power(2)
    both = one_way.multiply(pattern.T.tocsr())
    one_way -= both / 2
    back = diags_array((penalty**0.5 / lengths).astype(np.float32))
    return back @ (one_way + one_way.T) @ back, diagonal * penalty / lengths**2


@kernel
def _regress(
    gram: tuple[np.ndarray, np.ndarray, np.ndarray],
    start: int,
    stop: int,
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
    diagonal: np.ndarray,
) -> None:
    (indptr, indices, values), (starts, columns, entries) = gram, found
    place = np.zeros(len(diagonal), np.uint32)  # from 1; column 0 takes the other items' entries
    for item in range(start, stop):
        first, size = indptr[item], starts[item + 1] - starts[item]
        best = first + np.argsort(-values[first : indptr[item + 1]])[:size]
        near, target = indices[best], values[best]
        place[near] = np.arange(1, size + 1)
        block = np.zeros((size, size + 1), np.float32)
        for row in range(size):
            for entry in range(np.uint64(indptr[near[row]]), np.uint64(indptr[near[row] + 1])):
                block[row, place[indices[entry]]] = values[entry]
        place[near] = 0
        system = np.empty((size, size), np.float32)
        for row in range(size):
            for column in range(row):  # either of two items may have dropped the other
                shared = max(block[row, column + 1], block[column, row + 1])
                system[row, column] = system[column, row] = shared
            system[row, row] = 1
        weights = _solve(system, target)
        diagonal[item] = 1 / max(1 - (weights * target).sum(), 1e-3)
        columns[starts[item] : starts[item + 1]] = near
        entries[starts[item] : starts[item + 1]] = -weights * diagonal[item]


@kernel
def _solve(system: np.ndarray, target: np.ndarray) -> np.ndarray:
    """By conjugate gradients. They also end where dropped entries leave too little curvature."""
    solution, residual, direction = np.zeros_like(target), target.copy(), target.copy()
    image, left = np.empty_like(target), (target * target).sum()
    enough = RESIDUAL * left
    for _ in range(MOST_STEPS):
        for row in range(len(target)):
            total = np.float32(0)
            for column in range(len(target)):
                total += system[row, column] * direction[column]
            image[row] = total
        curvature = (image * direction).sum()
        if left <= enough or curvature <= 1e-2 * (direction * direction).sum():
            break
        solution += left / curvature * direction
        residual -= left / curvature * image
        before, left = left, (residual * residual).sum()
        direction = residual + left / before * direction
    return solution
