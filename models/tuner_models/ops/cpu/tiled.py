"""The sparse product of a large graph, in tiles that stay in the cache.

Rows of x are read at random, which main memory serves several times slower than the cache does. So
a few columns of a band of x are copied together, and all entries in that band use the copy. Each
sum keeps its order, so the result is that of the plain kernel.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy import uint32, uint64
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, kernel, share
from tuner_models.ops.cpu.simd import fma, load, prefetch, splat, store

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.sparse import Sparse

BAND = 1 << 15  # rows of x
SEGMENT = 12  # the fewest entries, on average, that make up for starting one
AHEAD, SEGMENTS_AHEAD = 16, 8
FIRST, LAST = 1, 2  # of its row's segments


class Plan(NamedTuple):
    """The entries by band, then by row. A segment is one row's entries within one band."""

    edges: Array  # [bands + 1]: each one's first row of x
    bands: Array  # [bands + 1]: each one's first segment
    rows: Array  # [segments]
    marks: Array  # [segments]: FIRST and LAST
    starts: Array  # [segments + 1]
    sources: Array  # [entries + AHEAD], counted from the start of the band
    order: Array  # [entries]: their places in the matrix
    values: Array  # [entries, 1]


def pull(
    matrix: Sparse,
    weights: Tensor | None,
    x: Tensor,
    out: Tensor,
    added: tuple[Any, ...],
    limits: tuple[Any, ...],
) -> Tensor:
    """As `products.pull`. A head's width must be a multiple of 16."""
    if "tiles" not in matrix.plans:
        matrix.plans["tiles"] = _plan(matrix)
    *layout, order, values = matrix.plans["tiles"]
    if weights is not None:
        values = weights.numpy(force=True).take(order, 0)
    width = math.gcd(x.shape[1] // values.shape[1], 64)
    copies = x.new_empty(torch.get_num_threads(), np.diff(layout[0]).max(), width)
    work = len(values) * x.shape[1]
    in_parts(_pull(width), work, matrix.indptr, *layout, values, x, copies, out, *added, *limits)
    return out


def _edges(matrix: Sparse) -> Array:
    """A graph's users and items never share a band, since a row reads only one of the two."""
    sides = [0, matrix.users, matrix.columns] if matrix.users else [0, matrix.columns]
    edges = [0]
    for start, stop in pairwise(sides):
        readers = matrix.shape[0] - (stop - start if matrix.users else 0)
        entries = len(matrix.indices) / (len(sides) - 1)
        count = min(math.ceil((stop - start) / BAND), max(1, int(entries / readers / SEGMENT)))
        edges += [start + (stop - start) * band // count for band in range(1, count + 1)]
    return np.array(edges)


def _plan(matrix: Sparse) -> Plan:
    indptr, indices, edges = matrix.indptr.numpy(), matrix.indices.numpy(), _edges(matrix)
    count = len(edges) - 1
    band = np.repeat(np.arange(count, dtype=np.int16), np.diff(edges))[indices]
    source = indices - edges.astype(np.int32)[band]
    lengths = np.diff(indptr)
    order = np.argsort(band, kind="stable").astype(np.int32)
    band, row = band[order], np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[order]
    starts = np.flatnonzero(np.diff(row, prepend=-1) | np.diff(band, prepend=-1))
    ends, rows = np.append(starts[1:], len(order)), row[starts]
    first, last = order[starts] == indptr[rows], order[ends - 1] + 1 == indptr[rows + 1]
    # An empty row must be written too, so the first band gets a segment for it.
    bands = np.searchsorted(band[starts], np.arange(count + 1))
    empty = np.flatnonzero(lengths == 0)
    at = np.searchsorted(rows[: bands[1]], empty)
    starts = np.append(starts, len(order))
    return Plan(
        edges,
        bands + len(empty) * (np.arange(count + 1) > 0),
        np.insert(rows, at, empty),
        np.insert(FIRST * first + LAST * last, at, FIRST + LAST).astype(np.uint8),
        np.insert(starts, at, starts[at]).astype(uint32),
        np.pad(source[order].view(uint32), (0, AHEAD)),
        order,
        matrix.values.numpy(force=True)[order, None],
    )


@cache
def _pull(width: int) -> Any:
    @kernel
    def run(
        part: int,
        parts: int,
        indptr: Array,
        edges: Array,
        bands: Array,
        segment_rows: Array,
        marks: Array,
        starts: Array,
        local: Array,
        weights: Array,
        x: Array,
        copies: Array,
        out: Array,
        scale: float,
        base: Array,
        base_scale: float,
        distance: Array,
        rows: int,
        sources: int,
        bases: int,
    ) -> None:
        copy, columns, limited = copies[part], x.shape[1], len(distance) > 0
        slabs, span = columns // width, columns // weights.shape[1]
        # Threads share the columns as far as those go round, and then the rows.
        groups = parts // np.gcd(parts, slabs)
        for task in range(part, slabs * groups, parts):
            column, group = task // groups * width, task % groups
            head = uint64(column // span)
            low, high = share(group, groups, indptr[-1] + 1)
            low, high = np.searchsorted(indptr, low), np.searchsorted(indptr, high)
            for band in range(len(bands) - 1):
                own = segment_rows[bands[band] : bands[band + 1]]
                first = bands[band] + np.searchsorted(own, low)
                stop = bands[band] + np.searchsorted(own, high)
                if first == stop:
                    continue
                for source in range(edges[band], edges[band + 1]):
                    prefetch(x, (source + AHEAD) * columns + column, width)
                    vector = splat(0, width)
                    if not (limited and distance[source] > sources):
                        vector = load(x, source * columns + column, width)
                    store(copy, (source - edges[band]) * width, vector)
                for segment in range(uint64(first), uint64(stop)):
                    row = uint32(segment_rows[segment])
                    soon = segment_rows[min(np.int64(segment) + SEGMENTS_AHEAD, stop - 1)]
                    prefetch(out, soon * columns + column, width)
                    if len(base) > 0 and bases > 0:
                        prefetch(base, soon * columns + column, width)
                    if limited and distance[row] > rows:
                        continue
                    at = row * columns + column
                    sums = splat(0, width) if marks[segment] & FIRST else load(out, at, width)
                    for entry in range(
                        uint64(starts[segment]), uint64(starts[segment + uint64(1)])
                    ):
                        prefetch(copy, local[entry + uint64(AHEAD)] * width, width)
                        weight = splat(weights[entry, head], width)
                        sums = fma(weight, load(copy, local[entry] * width, width), sums)
                    if marks[segment] & LAST:
                        result = splat(0, width)
                        if len(base) > 0 and not (limited and distance[row] > bases):
                            result = fma(splat(base_scale, width), load(base, at, width), result)
                        sums = fma(splat(scale, width), sums, result)
                    store(out, at, sums)

    return run
