"""Kernels with an equal amount of work for each entry: dot products, and sums of listed rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
import triton
import triton.language as tl
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops.sparse import Sparse

TILE = 2048  # numbers that a program holds at once


def entry_dots(matrix: Sparse, left: Tensor, right: Tensor, heads: int) -> Tensor:
    return _run_dots(matrix.row_of_entry, 1, matrix.indices, left, right, heads)


def row_dots(vectors: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    return _run_dots(None, ids.shape[1], ids, vectors, table, 1).view(ids.shape)


def count_up_to(values: Tensor, starts: Tensor, rows: Tensor, keys: Tensor) -> Tensor:
    return torch.searchsorted(values, keys, right=True) - starts[rows]


def gather(x: Tensor, ids: Tensor) -> Tensor:
    # torch's own gives each row a thread block, which is 20 times slower on rows of four numbers.
    out = x.new_empty(*ids.shape, x.shape[1])
    entries, columns = tile(x.shape[1], TILE // 4)
    _gather[(triton.cdiv(ids.numel(), entries),)](
        out, ids, x, ids.numel(), x.shape[1], entries, columns
    )
    return out


def add_rows(out: Tensor, ids: Tensor, vectors: Tensor, weights: Tensor | None) -> None:
    entries, columns = tile(out.shape[1], TILE // 4)
    grid = (triton.cdiv(ids.numel(), entries),)
    _add[grid](
        out,
        ids.contiguous(),
        vectors,
        weights,
        ids.numel(),
        ids.shape[1],
        out.shape[1],
        entries,
        columns,
    )


def sum_rows(table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    out = table.new_empty(len(ids), table.shape[1])
    _sum[(len(ids),)](
        out, ids, table, weights, ids.shape[1], table.shape[1], *tile(table.shape[1], 2 * TILE)
    )
    return out


def tile(width: int, size: int = TILE) -> tuple[int, int]:
    """Rows and columns, both powers of two, of a tile that covers whole rows of that width."""
    columns = triton.next_power_of_2(width)
    return max(1, size // columns), columns


def _run_dots(
    rows: Tensor | None, per_row: int, ids: Tensor, left: Tensor, right: Tensor, heads: int
) -> Tensor:
    out, span = left.new_empty(ids.numel(), heads), left.shape[1] // heads
    cells, columns = tile(span)
    _dots[(triton.cdiv(out.numel(), cells),)](
        out, rows, ids, left, right, out.numel(), per_row, heads, span, cells, columns
    )
    return out


@triton.jit
def row_cells(
    count: tl.tensor, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    return rows, rows * WIDTH + columns, (rows < count) & (columns < WIDTH)


@triton.jit(do_not_specialize=["count", "per_row"])
def _dots(
    out: tl.tensor,
    rows: tl.tensor,
    ids: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    count: tl.tensor,
    per_row: tl.tensor,
    HEADS: tl.constexpr,
    SPAN: tl.constexpr,
    CELLS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    cells = tl.program_id(0) * CELLS + tl.arange(0, CELLS)
    live, entries, heads = cells < count, cells // HEADS, cells % HEADS
    row = entries // per_row if rows is None else tl.load(rows + entries, live, 0)
    other = tl.load(ids + entries, live, 0)
    columns = tl.arange(0, COLUMNS)[None, :]
    mask = live[:, None] & (columns < SPAN)
    a = tl.load(left + (row.to(tl.int64) * HEADS + heads)[:, None] * SPAN + columns, mask, 0.0)
    b = tl.load(right + (other.to(tl.int64) * HEADS + heads)[:, None] * SPAN + columns, mask, 0.0)
    tl.store(out + cells, tl.sum(a * b, 1), live)


@triton.jit(do_not_specialize=["count", "per_row"])
def _add(
    out: tl.tensor,
    ids: tl.tensor,
    vectors: tl.tensor,
    weights: tl.tensor,
    count: tl.tensor,
    per_row: tl.tensor,
    WIDTH: tl.constexpr,
    ENTRIES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    entries = tl.program_id(0) * ENTRIES + tl.arange(0, ENTRIES)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    live = entries < count
    mask = live & (columns < WIDTH)
    values = tl.load(vectors + (entries // per_row).to(tl.int64) * WIDTH + columns, mask)
    if weights is not None:
        values *= tl.load(weights + entries, live)
    targets = out + tl.load(ids + entries, live, 0).to(tl.int64) * WIDTH + columns
    tl.atomic_add(targets, values, mask, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def _gather(
    out: tl.tensor,
    ids: tl.tensor,
    x: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, at, live = row_cells(count, WIDTH, ROWS, COLUMNS)
    sources = (
        tl.load(ids + rows, rows < count, 0).to(tl.int64) * WIDTH + tl.arange(0, COLUMNS)[None, :]
    )
    tl.store(out + at, tl.load(x + sources, live), live)


@triton.jit(do_not_specialize=["per_row"])
def _sum(
    out: tl.tensor,
    ids: tl.tensor,
    table: tl.tensor,
    weights: tl.tensor,
    per_row: tl.tensor,
    WIDTH: tl.constexpr,
    ENTRIES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, columns = tl.program_id(0), tl.arange(0, COLUMNS)
    sums = tl.zeros((ENTRIES, COLUMNS), tl.float32)
    for offset in range(0, per_row, ENTRIES):
        steps = offset + tl.arange(0, ENTRIES)[:, None]
        live, entries = steps < per_row, row * per_row + steps
        sources = table + tl.load(ids + entries, live, 0) * WIDTH + columns[None, :]
        sums += tl.load(weights + entries, live, 0.0) * tl.load(
            sources, live & (columns < WIDTH)[None, :], 0.0
        )
    tl.store(out + row * WIDTH + columns, tl.sum(sums, 0), columns < WIDTH)
