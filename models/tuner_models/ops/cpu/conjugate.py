"""Conjugate gradients one row at a time, so that its few vectors stay in the cache."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from tuner_models.ops.cpu.launch import in_parts, inner, kernel
from tuner_models.ops.cpu.products import AHEAD, _dividing, _rows_of
from tuner_models.ops.cpu.simd import fma, load, prefetch, splat, store, total

if TYPE_CHECKING:
    from numpy import ndarray as Array

    from tuner_models.ops.sparse import Sparse

TINY = np.float32(1e-30)


def solve_rows(
    x: Tensor, others: Tensor, pairs: Sparse, diagonal: Tensor, ridges: Tensor, steps: int
) -> None:
    """See `ops.least_squares`, whose shared matrix is here a `diagonal`."""
    work, pattern = len(pairs.indices) * x.shape[1], (pairs.indptr, pairs.indices)
    run = _solve(_dividing(x.shape[1]))
    in_parts(run, work, *pattern, x, others, diagonal, ridges, steps)


@inner
def _dot(left: Array, right: Array) -> np.floating:
    found = np.float32(0)
    for column in range(len(left)):
        found += left[column] * right[column]
    return found


@cache
def _solve(width: int) -> Any:
    @kernel
    def run(
        part: int,
        parts: int,
        indptr: Array,
        indices: Array,
        x: Array,
        others: Array,
        diagonal: Array,
        ridges: Array,
        steps: int,
    ) -> None:
        dim = x.shape[1]
        residual, direction, image = (
            np.empty(dim, np.float32),
            np.empty(dim, np.float32),
            np.empty(dim, np.float32),
        )
        start, stop = _rows_of(part, parts, indptr)
        for row in range(start, stop):
            own, left = x[row], np.float32(0)
            for column in range(dim):
                direction[column] = own[column]
            for step in range(steps + 1):  # the first finds the residual
                for column in range(dim):
                    image[column] = (diagonal[column] + ridges[row]) * direction[column]
                for entry in range(indptr[row], indptr[row + 1]):
                    if step == 0:
                        soon = indices[min(entry + AHEAD, len(indices) - 1)] * dim
                        for column in range(0, dim, width):
                            prefetch(others, soon + column, width)
                    at, sums = indices[np.uint64(entry)] * dim, splat(0, width)
                    for column in range(0, dim, width):
                        other = load(others, at + column, width)
                        sums = fma(other, load(direction, column, width), sums)
                    weight = splat(total(sums) - np.float32(step == 0), width)
                    for column in range(0, dim, width):
                        other = load(others, at + column, width)
                        store(image, column, fma(weight, other, load(image, column, width)))
                if step == 0:
                    for column in range(dim):
                        residual[column] = direction[column] = -image[column]
                    left = _dot(residual, residual)
                    continue
                length = left / (_dot(image, direction) + TINY)
                for column in range(dim):
                    own[column] += length * direction[column]
                    residual[column] -= length * image[column]
                before, left = left, _dot(residual, residual)
                kept = left / (before + TINY)
                for column in range(dim):
                    direction[column] = residual[column] + kept * direction[column]

    return run
