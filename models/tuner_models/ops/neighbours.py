"""Nearest neighbours from a sparse product that is pruned row by row, and so never whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array, vstack

from tuner_models.ops.compiling import jit
from tuner_models.ops.cpu.simd import prefetch

SIMILARITIES = ("dot", "cosine", "jaccard", "dice", "manhattan", "euclidean")
DOT, COSINE, JACCARD, DICE, MANHATTAN, EUCLIDEAN = range(len(SIMILARITIES))
LOW_BITS = 0xFFFFFFFF
CHUNK = 4096  # rows to a call of the kernel
AHEAD = 4  # rows of `right`


def nearest(
    left: csr_array,
    right: csr_array,
    k: int,
    *,
    similarity: str = "dot",
    shrink: float = 0.0,
    threads: int = 1,
) -> csr_array:
    """The k largest entries off the diagonal in each row of the square product left · right.

    Values must be positive. Equal ones go to the lower index. Any `similarity` but "dot" reads the
    product as overlaps between the binary rows of `left`, and adds `shrink` to its denominator.
    A row's entries are in no order.
    """
    nodes = left.shape[0]
    k = min(k, nodes)
    sizes = np.diff(left.indptr).astype(np.float32)
    kind = SIMILARITIES.index(similarity)
    factors = _arrays(left), _arrays(right)

    def chunk(start: int) -> csr_array:
        stop = min(start + CHUNK, nodes)
        arrays = _pruned_rows(*factors, start, stop, k, kind, sizes, float(shrink))
        return csr_array(arrays, shape=(stop - start, nodes))

    with ThreadPoolExecutor(threads) as pool:
        return vstack(list(pool.map(chunk, range(0, nodes, CHUNK))), format="csr")


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fresh arrays of fixed types, so that the kernel is compiled once."""
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.uint32),
        matrix.data.astype(np.float64),
    )


@jit(nogil=True, inline="always", error_model="numpy")
def _similarity(kind: int, overlap: float, one: float, other: float, shrink: float) -> float:
    if kind == DOT:
        return overlap
    if kind == COSINE:
        return overlap / (np.sqrt(one * other) + shrink)
    if kind == JACCARD:
        return overlap / (one + other - overlap + shrink)
    if kind == DICE:
        return overlap / ((one + other) / 2 + shrink)
    differing = one + other - 2 * overlap
    return 1 / (1 + (differing if kind == MANHATTAN else np.sqrt(differing)) + shrink)


@jit(nogil=True)
def _move_largest_first(keys: np.ndarray, count: int, k: int) -> None:
    """Quickselect among `count` distinct keys, with a partition that does not branch on them."""
    low, high = 0, count
    while low < k < high:
        middle = (low + high) // 2
        pivot = keys[middle]
        keys[middle] = keys[high - 1]
        split = low
        for place in range(np.uint64(low), np.uint64(high - 1)):
            key = keys[place]
            keys[place] = keys[np.uint64(split)]
            keys[np.uint64(split)] = key
            split += key > pivot
        keys[high - 1] = keys[split]
        keys[split] = pivot
        if split < k:
            low = split + 1
        else:
            high = split


@jit(nogil=True, error_model="numpy")
def _pruned_rows(
    left: tuple[np.ndarray, np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray, np.ndarray],
    start: int,
    stop: int,
    k: int,
    kind: int,
    sizes: np.ndarray,
    shrink: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    nodes = len(sizes)
    sums, touched = np.zeros(nodes), np.empty(nodes + 1, np.uint32)
    overlaps, others, values = np.empty(nodes), np.empty(nodes), np.empty(nodes, np.float32)
    keys, value_bits = np.empty(nodes, np.int64), values.view(np.int32)
    starts = np.zeros(stop - start + 1, np.int32)
    columns = np.empty((stop - start) * k, np.int32)
    bits = np.empty(len(columns), np.int32)
    filled = 0
    for row in range(start, stop):
        reached = np.uint64(0)
        for entry in range(left_starts[row], left_starts[row + 1]):
            via, weight = left_columns[entry], left_values[entry]
            soon = right_starts[left_columns[min(entry + AHEAD, len(left_columns) - 1)]]
            prefetch(right_columns, soon, 32)
            prefetch(right_values, soon, 64)
            for onward in range(np.uint64(right_starts[via]), np.uint64(right_starts[via + 1])):
                column = right_columns[onward]
                touched[reached] = column
                reached += np.uint64(sums[column] == 0)
                sums[column] += weight * right_values[onward]
        # In separate passes, so that the roots and divisions are done several at a time.
        for place in range(reached):
            column = touched[place]
            overlaps[place], others[place], sums[column] = sums[column], sizes[column], 0
        own = np.float64(sizes[row])
        for place in range(reached):
            values[place] = _similarity(kind, overlaps[place], own, others[place], shrink)
        count = 0
        for place in range(reached):
            # Positive floats order as their bits do, so one integer holds value and tie-break.
            column = touched[place]
            keys[np.uint64(count)] = np.int64(value_bits[place]) << 32 | LOW_BITS - np.int64(column)
            count += (column != row) & (values[place] > 0)
        _move_largest_first(keys, count, k)
        for key in keys[: min(count, k)]:
            columns[filled], bits[filled] = LOW_BITS - (key & LOW_BITS), key >> 32
            filled += 1
        starts[row - start + 1] = filled
    return bits[:filled].view(np.float32), columns[:filled], starts
