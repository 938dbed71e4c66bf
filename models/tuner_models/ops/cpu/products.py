"""Sparse products. Weights are [entries, heads]; a head covers an equal share of the columns."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.cpu import tiled
from tuner_models.ops.cpu.launch import arrays, in_parts, inner, kernel, share
from tuner_models.ops.cpu.simd import fma, load, prefetch, splat, store, total

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.graph import Within
    from tuner_models.ops.sparse import Sparse

    Pattern = tuple[Tensor | Array, Tensor | Array]
    Csr = tuple[Array, Array, Array]

AHEAD = 6  # rows
TILED_FROM = 1 << 21  # numbers in x; fewer stay in the cache anyway
USES = 4  # of each row of x, on average, from which copying it pays
WORTH_SKIPPING = 0.2  # the share of a matrix's entries up to which one row at a time is faster
_NO_LIMITS = (np.empty(0, np.int8), 0, 0, 0)
_NO_BASE = np.empty((0, 0), np.float32)


def pull(
    matrix: Sparse,
    x: Tensor,
    weights: Tensor | None,
    out: Tensor | None = None,
    scale: float = 1.0,
    base: Tensor | None = None,
    base_scale: float = 0.0,
    within: Within | None = None,
) -> Tensor:
    """out = scale * matrix @ x + base_scale * base, where `out` is neither x nor base."""
    out = x.new_empty(matrix.shape[0], x.shape[1]) if out is None else out
    added = (scale, _NO_BASE if base is None else base, base_scale)
    if _worth_tiling(matrix, x, 1 if weights is None else weights.shape[1], within):
        return tiled.pull(matrix, weights, x, out, added, within or _NO_LIMITS)
    weights = matrix.values[:, None] if weights is None else weights
    return _run_pull((matrix.indptr, matrix.indices), weights, x, out, added, within)


def push(matrix: Sparse, x: Tensor, weights: Tensor | None, out: Tensor) -> None:
    """out += matrix.T @ x."""
    weights = matrix.values[:, None] if weights is None else weights
    _run_push((matrix.indptr, matrix.indices), weights, x, out)


def entry_dots(matrix: Sparse, left: Tensor, right: Tensor, heads: int) -> Tensor:
    """[entries, heads]: left[row] · right[column] within each head."""
    return _run_dots((matrix.indptr, matrix.indices), left, right, heads)


def add_rows(out: Tensor, ids: Tensor, vectors: Tensor, weights: Tensor | None) -> None:
    """out[ids[b, m]] += weights[b, m] * vectors[b]."""
    weights = torch.ones(ids.numel(), 1) if weights is None else weights.view(-1, 1)
    _run_push(_pattern(ids), weights, vectors, out)


def sum_rows(table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    """Σ_m weights[b, m] * table[ids[b, m]]."""
    out = table.new_empty(len(ids), table.shape[1])
    return _run_pull(_pattern(ids), weights.view(-1, 1), table, out, (1.0, _NO_BASE, 0.0), None)


def row_dots(vectors: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    """vectors[b] · table[ids[b, m]]."""
    return _run_dots(_pattern(ids), vectors, table, 1).view(ids.shape)


def row_totals(matrix: Sparse, values: Tensor, maximum: bool = False) -> Tensor:
    """The sum, or the maximum, of [entries, heads] over each row's entries."""
    out = values.new_full((matrix.shape[0], values.shape[1]), -np.inf if maximum else 0.0)
    _row_totals(*arrays(matrix.indptr, values, out, maximum))
    return out


def dense_by_dense(a: Tensor, b: Tensor) -> Tensor:
    # NumPy's BLAS is far faster than torch's on narrow matrices, outer products aside. With
    # several threads, though, the two libraries' idle threads would spin against each other.
    if b.shape[-2] == 1 or torch.get_num_threads() > 1:
        return a @ b
    return torch.from_numpy(a.numpy(force=True) @ b.numpy(force=True))


def dense_by_sparse(x: Tensor, matrix: Sparse, add_to: Tensor | None) -> Tensor:
    """x @ matrix, skipping the zeros of x unless taking many of its rows at once is faster."""
    some = x[:: len(x) // 8 + 1].numpy(force=True) != 0
    share_needed = some.mean(0) @ np.diff(matrix.indptr.numpy()) / max(len(matrix.indices), 1)
    if len(x) >= 16 and share_needed > WORTH_SKIPPING:
        product = pull(matrix.T, x.T.contiguous(), None).T
        return product.contiguous() if add_to is None else add_to.add_(product)
    out = x.new_zeros(len(x), matrix.columns) if add_to is None else add_to
    in_parts(_dense_by_sparse, out.numel(), x.contiguous(), csr(matrix), out)
    return out


def sparse_by_sparse(left: Sparse, right: Sparse, add_to: Tensor | None) -> Tensor:
    """left @ right, as a dense tensor."""
    out = left.values.new_zeros(left.shape[0], right.columns) if add_to is None else add_to
    in_parts(_sparse_by_sparse, out.numel(), csr(left), csr(right), out)
    return out


def csr(matrix: Sparse) -> Csr:
    return matrix.indptr.numpy(), matrix.indices.numpy(), matrix.values.numpy(force=True)


def _worth_tiling(matrix: Sparse, x: Tensor, heads: int, within: Within | None) -> bool:
    if x.numel() < TILED_FROM or matrix.used_once or x.shape[1] // heads % 16:
        return False
    reached = 1.0
    if within:  # a batch favours the nodes with most entries
        near = within.distance.numpy() <= min(within.rows, within.sources)
        reached = min(1, 3 * np.count_nonzero(near) / len(near))
    return reached * len(matrix.indices) >= USES * len(x)


def _pattern(ids: Tensor) -> Pattern:
    indptr = np.arange(0, ids.numel() + 1, ids.shape[1], dtype=np.int32)
    return indptr, ids.numpy().astype(np.int32).ravel()


def _run_pull(
    pattern: Pattern,
    weights: Tensor,
    x: Tensor,
    out: Tensor,
    added: tuple[Any, ...],
    within: Within | None,
) -> Tensor:
    # The last vector of a head may overlap the one before it, so the width need not divide.
    span = x.shape[1] // weights.shape[1]
    width = next(width for width in (64, 32, 16, 4, 1) if width <= max(span, 1))
    work = weights.shape[0] * x.shape[1]
    in_parts(_pull(width), work, *pattern, weights, x, out, *added, *(within or _NO_LIMITS))
    return out


def _run_push(pattern: Pattern, weights: Tensor, x: Tensor, out: Tensor) -> None:
    _push(_dividing(x.shape[1] // weights.shape[1]))(*arrays(*pattern, weights, x, out))


def _run_dots(pattern: Pattern, left: Tensor, right: Tensor, heads: int) -> Tensor:
    out = left.new_empty(len(pattern[1]), heads)
    work = len(out) * left.shape[1]
    in_parts(_dots(_dividing(left.shape[1] // heads)), work, *pattern, left, right, out)
    return out


def _dividing(span: int) -> int:
    return next(width for width in (64, 16, 4, 1) if span % width == 0)


@kernel
def _rows_of(part: int, parts: int, indptr: Array) -> tuple[int, int]:
    """Rows that hold about an equal share of the entries."""
    first, last = share(part, parts, indptr[-1])
    start = stop = 0
    if parts > 1:
        for row in range(len(indptr) - 1):
            start += indptr[row] < first
            stop += indptr[row] < last
    return start, len(indptr) - 1 if part == parts - 1 else stop


@cache
def _pull(width: int) -> Any:
    @kernel
    def run(
        part: int,
        parts: int,
        indptr: Array,
        indices: Array,
        weights: Array,
        x: Array,
        out: Array,
        scale: float,
        base: Array,
        base_scale: float,
        distance: Array,
        rows: int,
        sources: int,
        bases: int,
    ) -> None:
        columns, heads, limited = x.shape[1], weights.shape[1], len(distance) > 0
        span = columns // heads
        start, stop = _rows_of(part, parts, indptr)
        # Rows are short and branches hard to predict, so the processor would wait for each row of
        # x in turn. Listing the work first, without branches, lets it be fetched ahead.
        todo, count = np.empty(stop - start + 1, np.uint32), 0
        for row in range(start, stop):
            todo[count] = row
            count += not limited or distance[np.uint64(row)] <= rows
        for place in range(count):
            row, soon = todo[place], todo[min(place + AHEAD, count - 1)]
            prefetch(out, soon * columns, width)
            if len(base) > 0 and bases > 0:
                prefetch(base, soon * columns, width)
            for entry in range(indptr[soon], min(indptr[soon] + 2, indptr[-1])):
                prefetch(x, indices[np.uint64(entry)] * columns, width)
            has_base = len(base) > 0 and not (limited and distance[row] > bases)
            for head in range(heads):
                for offset in range(0, span, width):
                    column = head * span + min(offset, span - width)
                    sums = result = splat(0, width)
                    for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                        source = np.uint32(indices[entry])
                        if not (limited and distance[source] > sources):
                            weight = splat(weights[entry, np.uint64(head)], width)
                            sums = fma(weight, load(x, source * columns + column, width), sums)
                    at = row * columns + column
                    if has_base:
                        result = fma(splat(base_scale, width), load(base, at, width), result)
                    store(out, at, fma(splat(scale, width), sums, result))

    return run


@cache
def _push(width: int) -> Any:
    @kernel
    def run(indptr: Array, indices: Array, weights: Array, x: Array, out: Array) -> None:
        columns, heads = x.shape[1], weights.shape[1]
        span = columns // heads
        for row in range(len(indptr) - 1):
            for entry in range(indptr[row], indptr[row + 1]):
                prefetch(out, indices[min(entry + 2 * AHEAD, len(indices) - 1)] * columns, 64)
                for head in range(heads):
                    weight = splat(weights[entry, head], width)
                    for column in range(head * span, (head + 1) * span, width):
                        at = indices[entry] * columns + column
                        message = load(x, row * columns + column, width)
                        store(out, at, fma(weight, message, load(out, at, width)))

    return run


@cache
def _dots(width: int) -> Any:
    @kernel
    def run(
        part: int, parts: int, indptr: Array, indices: Array, left: Array, right: Array, out: Array
    ) -> None:
        columns, heads = left.shape[1], out.shape[1]
        span = columns // heads
        start, stop = _rows_of(part, parts, indptr)
        for row in range(start, stop):
            for entry in range(indptr[row], indptr[row + 1]):
                prefetch(right, indices[min(entry + 2 * AHEAD, len(indices) - 1)] * columns, 64)
                for head in range(heads):
                    sums = splat(0, width)
                    for column in range(head * span, (head + 1) * span, width):
                        other = load(right, indices[entry] * columns + column, width)
                        sums = fma(load(left, row * columns + column, width), other, sums)
                    out[entry, head] = total(sums)

    return run


@kernel
def _row_totals(indptr: Array, values: Array, out: Array, maximum: bool) -> None:
    for row in range(len(out)):
        for entry in range(indptr[row], indptr[row + 1]):
            for head in range(out.shape[1]):
                value, so_far = values[entry, head], out[row, head]
                out[row, head] = max(so_far, value) if maximum else so_far + value


@kernel
def _dense_by_sparse(part: int, parts: int, x: Array, matrix: Csr, out: Array) -> None:
    start, stop = share(part, parts, len(x))
    for row in range(start, stop):
        for via, factor in enumerate(x[row]):
            if factor != 0:
                _add_row(factor, via, matrix, out[row])


@kernel
def _sparse_by_sparse(part: int, parts: int, left: Csr, right: Csr, out: Array) -> None:
    start, stop = share(part, parts, len(out))
    for row in range(start, stop):
        add_row_product(left, row, right, out[row])


@inner
def add_row_product(left: Csr, row: int, right: Csr, out: Array) -> int:
    """out += left[row] @ right. Returns the number of terms."""
    terms = 0
    for entry in range(left[0][row], left[0][row + 1]):
        soon = right[0][left[1][min(entry + 2, len(left[1]) - 1)]]
        prefetch(right[1], soon, 128)
        prefetch(right[2], soon, 128)
        terms += _add_row(left[2][entry], left[1][entry], right, out)
    return terms


@inner
def _add_row(factor: float, row: int, matrix: Csr, out: Array) -> int:
    indptr, indices, values = matrix
    for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        out[np.uint32(indices[entry])] += factor * values[entry]
    return indptr[row + 1] - indptr[row]
