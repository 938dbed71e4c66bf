"""Reading rows in a random order, each asked for from memory some time before it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from numpy import uint64
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, kernel, share
from tuner_models.ops.cpu.simd import prefetch

if TYPE_CHECKING:
    from numpy import ndarray as Array

AHEAD = 16


def gather(x: Tensor, ids: Tensor) -> Tensor:
    """x[ids], for ids from 0."""
    out = x.new_empty(*ids.shape, *x.shape[1:])
    if out.numel():
        in_parts(_gather, out.numel(), x.view(len(x), -1), ids.view(-1), out.view(ids.numel(), -1))
    return out


def count_up_to(values: Tensor, starts: Tensor, rows: Tensor, keys: Tensor) -> Tensor:
    """How many values of its row are at most each key. `values` rise, and a key is in its row."""
    out = torch.empty_like(keys)
    in_parts(_count_up_to, 32 * len(keys), values, starts, rows, keys, out)
    return out


@kernel
def _gather(part: int, parts: int, x: Array, ids: Array, out: Array) -> None:
    start, stop = share(part, parts, len(ids))
    for row in range(start, stop):
        if not 0 <= ids[row] < len(x):
            raise IndexError("a row is outside the table")
        if x.shape[1] >= 16:
            prefetch(x, ids[min(row + AHEAD, stop - 1)] * x.shape[1], 64)
        for column in range(uint64(x.shape[1])):
            out[uint64(row), column] = x[uint64(ids[row]), column]


@kernel
def _count_up_to(
    part: int, parts: int, values: Array, starts: Array, rows: Array, keys: Array, out: Array
) -> None:
    start, stop = share(part, parts, len(keys))
    for place in range(start, stop):
        prefetch(values, starts[rows[min(place + AHEAD, stop - 1)]], 64)
        first = at = starts[rows[place]]
        count = starts[rows[place] + 1] - first
        while count > 1:
            half = count >> 1
            at += half * (values[uint64(at + half)] <= keys[place])
            count -= half
        out[place] = at - first + (values[uint64(at)] <= keys[place])
