"""Sparse products that gather along rows, so that they need no atomics and repeat exactly.

Degrees are very uneven. Rows are therefore sorted by degree, and a program's tile holds either one
long row, a few of middling length, or many short ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
import triton
import triton.language as tl
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops.graph import Within
    from tuner_models.ops.sparse import Sparse

# The best of some thirty tilings on an H100, over Amazon Men and Gowalla.
COLUMNS, WARPS = 64, 2  # of each program
SPAN = tl.constexpr(256)
SLOTS = tl.constexpr(16)  # entries in flight in one program: rows × entries of each
LONG, SHORT = 16, 2  # the degrees that part the three kinds of row
MIDDLE_ROWS, SHORT_ROWS = tl.constexpr(4), tl.constexpr(16)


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
    width = x.shape[1]
    out = x.new_empty(matrix.shape[0], width) if out is None else out
    if not out.numel():
        return out
    heads = 1 if weights is None else weights.shape[1]
    order, programs, *bounds = _plan(matrix)
    columns = min(COLUMNS, triton.next_power_of_2(width))
    distance, *limits = within or (None, 0, 0, 0)
    long = bounds[0]
    programs = long * triton.cdiv(width, columns) + (programs - long) * triton.cdiv(
        width, SPAN.value
    )
    _pull[(programs,)](
        (order, matrix.indptr, matrix.indices, matrix.values if weights is None else weights),
        (x, out, base, distance),
        float(scale),
        float(base_scale),
        width,
        *bounds,
        *limits,
        HEADS=heads,
        COLUMNS=columns,
        num_warps=WARPS,
    )
    return out


dense_by_dense = torch.matmul


def dense_by_sparse(x: Tensor, matrix: Sparse, add_to: Tensor | None) -> Tensor:
    product = pull(matrix.T, x.T.contiguous(), None).T
    return product.contiguous() if add_to is None else add_to.add_(product)


def row_totals(matrix: Sparse, values: Tensor, maximum: bool = False) -> Tensor:
    heads = values.shape[1]
    out = values.new_empty(matrix.shape[0], heads)
    order, programs, *bounds = _plan(matrix)
    _totals[(programs,)](
        order, matrix.indptr, values, out, *bounds, heads, triton.next_power_of_2(heads), maximum
    )
    return out


def _plan(matrix: Sparse) -> tuple[Tensor, int, int, int, int]:
    """Rows by falling degree, the count of programs, and where each kind of row ends."""
    if "rows" not in matrix.plans:
        degrees, order = matrix.indptr.diff().sort(descending=True, stable=True)
        long, middle = torch.stack([degrees > LONG, degrees > SHORT]).sum(1).tolist()
        programs = (
            long
            + triton.cdiv(middle - long, MIDDLE_ROWS.value)
            + triton.cdiv(len(order) - middle, SHORT_ROWS.value)
        )
        matrix.plans["rows"] = order.int(), programs, long, middle, len(order)
    return matrix.plans["rows"]


@triton.jit
def _tile(
    order: tl.tensor, indptr: tl.tensor, first: tl.tensor, last: tl.tensor, ROWS: tl.constexpr
) -> tl.tuple:
    places = first + tl.arange(0, ROWS)
    present = places < last
    rows = tl.load(order + places, present, 0)
    return rows, present, tl.load(indptr + rows), tl.load(indptr + rows + 1)


@triton.jit(
    do_not_specialize=["long", "middle", "count", "row_limit", "source_limit", "base_limit"]
)
def _pull(
    matrix: tl.tuple,
    arrays: tl.tuple,
    scale: tl.tensor,
    base_scale: tl.tensor,
    width: tl.tensor,
    long: tl.tensor,
    middle: tl.tensor,
    count: tl.tensor,
    row_limit: tl.tensor,
    source_limit: tl.tensor,
    base_limit: tl.tensor,
    HEADS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    # A long row gets a program for each block of columns. Others cost mostly the wait for their
    # indices, so one program covers their whole width, or up to SPAN columns of it.
    blocks, spans = tl.cdiv(width, COLUMNS), tl.cdiv(width, SPAN)
    limits, scales = (row_limit, source_limit, base_limit), (scale, base_scale)
    if tl.program_id(0) < long * blocks:
        start = tl.program_id(0) % blocks * COLUMNS
        tile = _tile(matrix[0], matrix[1], tl.program_id(0) // blocks, long, 1)
        _pull_rows(matrix, arrays, scales, limits, tile, width, start, COLUMNS, COLUMNS, HEADS)
    else:
        rest = tl.program_id(0) - long * blocks
        number, start = rest // spans, rest % spans * SPAN
        short = number - tl.cdiv(middle - long, MIDDLE_ROWS)
        if short < 0:
            few = _tile(matrix[0], matrix[1], long + number * MIDDLE_ROWS, middle, MIDDLE_ROWS)
            _pull_rows(matrix, arrays, scales, limits, few, width, start, SPAN, COLUMNS, HEADS)
        else:
            many = _tile(matrix[0], matrix[1], middle + short * SHORT_ROWS, count, SHORT_ROWS)
            _pull_rows(matrix, arrays, scales, limits, many, width, start, SPAN, COLUMNS, HEADS)


@triton.jit
def _pull_rows(
    matrix: tl.tuple,
    arrays: tl.tuple,
    scales: tl.tuple,
    limits: tl.tuple,
    tile: tl.tuple,
    width: tl.tensor,
    start: tl.tensor,
    SPAN: tl.constexpr,
    COLUMNS: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    indices, weights = matrix[2], matrix[3]
    x, out, base, distance = arrays
    rows, wanted, starts, stops = tile
    ROWS: tl.constexpr = rows.shape[0]
    has_base = wanted
    if distance is not None:
        own = tl.load(distance + rows)
        wanted &= own <= limits[0]
        has_base = wanted & (own <= limits[2])
    degrees = tl.where(wanted, stops - starts, -1)
    longest = tl.max(degrees)
    stop = tl.where(longest >= 0, tl.minimum(start + SPAN, width), 0)
    for block in range(start, stop, COLUMNS):
        columns = block + tl.arange(0, COLUMNS)
        inside = columns < width
        sums = tl.zeros((ROWS, SLOTS // ROWS, COLUMNS), tl.float32)
        for offset in range(0, longest, SLOTS // ROWS):
            steps = offset + tl.arange(0, SLOTS // ROWS)[None, :]
            live = steps < degrees[:, None]
            entries = starts[:, None] + steps
            sources = tl.load(indices + entries, live, 0)
            if HEADS == 1:
                weight = tl.load(weights + entries, live, 0.0)[:, :, None]
            else:
                heads = (columns // (width // HEADS))[None, None, :]
                at = entries[:, :, None].to(tl.int64) * HEADS + heads
                weight = tl.load(weights + at, live[:, :, None] & inside[None, None, :], 0.0)
            if distance is not None:
                live &= tl.load(distance + sources) <= limits[1]
            gathered = x + sources[:, :, None].to(tl.int64) * width + columns[None, None, :]
            sums += weight * tl.load(gathered, live[:, :, None] & inside[None, None, :], 0.0)
        cells = rows[:, None].to(tl.int64) * width + columns[None, :]
        result = scales[0] * tl.sum(sums, 1)
        if base is not None:
            result += scales[1] * tl.load(base + cells, has_base[:, None] & inside[None, :], 0.0)
        tl.store(out + cells, result, wanted[:, None] & inside[None, :])


@triton.jit(do_not_specialize=["long", "middle", "count"])
def _totals(
    order: tl.tensor,
    indptr: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    long: tl.tensor,
    middle: tl.tensor,
    count: tl.tensor,
    HEADS: tl.constexpr,
    PADDED: tl.constexpr,
    MAXIMUM: tl.constexpr,
) -> None:
    tile, arrays = tl.program_id(0), (order, indptr, values, out)
    short = long + tl.cdiv(middle - long, MIDDLE_ROWS)
    if tile < long:
        _total_rows(arrays, tile, long, 1, HEADS, PADDED, MAXIMUM)
    elif tile < short:
        _total_rows(
            arrays, long + (tile - long) * MIDDLE_ROWS, middle, MIDDLE_ROWS, HEADS, PADDED, MAXIMUM
        )
    else:
        _total_rows(
            arrays, middle + (tile - short) * SHORT_ROWS, count, SHORT_ROWS, HEADS, PADDED, MAXIMUM
        )


@triton.jit
def _total_rows(
    arrays: tl.tuple,
    first: tl.tensor,
    last: tl.tensor,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    PADDED: tl.constexpr,
    MAXIMUM: tl.constexpr,
) -> None:
    order, indptr, values, out = arrays
    rows, present, starts, stops = _tile(order, indptr, first, last, ROWS)
    degrees, heads = tl.where(present, stops - starts, 0), tl.arange(0, PADDED)
    neutral: tl.constexpr = float("-inf") if MAXIMUM else 0.0
    totals = tl.full((ROWS, 4 * SLOTS // ROWS, PADDED), neutral, tl.float32)
    for offset in range(0, tl.max(degrees), 4 * SLOTS // ROWS):
        steps = offset + tl.arange(0, 4 * SLOTS // ROWS)[None, :, None]
        live = (steps < degrees[:, None, None]) & (heads < HEADS)[None, None, :]
        at = (starts[:, None, None] + steps).to(tl.int64) * HEADS + heads[None, None, :]
        loaded = tl.load(values + at, live, neutral)
        totals = tl.maximum(totals, loaded) if MAXIMUM else totals + loaded
    result = tl.max(totals, 1) if MAXIMUM else tl.sum(totals, 1)
    cells = rows[:, None] * HEADS + heads[None, :]
    tl.store(out + cells, result, present[:, None] & (heads < HEADS)[None, :])
