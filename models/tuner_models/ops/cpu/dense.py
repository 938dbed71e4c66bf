"""One-pass kernels over dense rows: the optimiser, the loss, unit length and random numbers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy import float32, uint64
from torch import Tensor

from tuner_models.ops.constants import GOLDEN, MIX, SHORTEST
from tuner_models.ops.cpu.launch import arrays, in_parts, kernel, share

if TYPE_CHECKING:
    from numpy import ndarray as Array

SMALLEST_MOMENT = 1e-30  # smaller ones become zero before they decay into slow denormal numbers
_NO_IDS = np.empty(0, np.int64)


def adam(
    parameter: Tensor,
    moments: Tensor,
    grad: Tensor,
    touched: list[Tensor] | None,
    corrections: Tensor,
    settings: tuple[float, ...],
) -> None:
    """One update. With `touched`, the gradient is zero in every other row, and is left all zero."""
    columns = parameter.shape[-1] if parameter.dim() else 1
    weights, mean, square, gradient = (
        array.reshape(-1, columns)
        for array in (*arrays(parameter), *moments.numpy(), *arrays(grad.contiguous()))
    )
    live = np.full(len(weights), touched is None)
    for ids in touched or ():
        live[ids.numpy()] = True
    state = (weights, mean, square, gradient, live, touched is not None)
    in_parts(_adam, weights.size * 4, *state, corrections, *settings)


def bpr(vectors: Tensor, penalised: Tensor, l2: float) -> tuple[Tensor, Tensor]:
    """Each triple's share of the loss, and the slope of that share in u·j − u·i."""
    losses, slopes = vectors.new_empty(2, vectors.shape[1])
    _bpr(*arrays(vectors, penalised, float(l2), losses, slopes))
    return losses, slopes


def bpr_backward(
    vectors: Tensor, penalised: Tensor, l2: float, slopes: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    out, outer = torch.empty_like(vectors), grad.item()
    _bpr_backward(*arrays(vectors, slopes, outer, out))
    return out, penalised * (outer * l2 / len(slopes))


def unit(x: Tensor) -> tuple[Tensor, Tensor]:
    """The rows at length one, and the factors that made them so."""
    out, scales = torch.empty_like(x), x.new_empty(len(x))
    _unit(*arrays(x, out, scales))
    return out, scales


def unit_backward(units: Tensor, scales: Tensor, grad: Tensor) -> Tensor:
    out = torch.empty_like(grad)
    _unit_backward(*arrays(units, scales, grad, out))
    return out


def draw(out: Tensor, step: Tensor, number: int) -> None:
    """Fill `out` with uniform numbers, from as many bits as its type holds."""
    _draw(*arrays(out.view(-1), step, number, 24 if out.dtype == torch.float32 else 53))


def drop(x: Tensor, step: Tensor, number: int, ids: Tensor | None, rate: float) -> Tensor:
    """Inverted dropout. Each random word decides four neighbouring numbers of a row."""
    out = torch.empty_like(x)
    words = np.empty(-(-x.shape[1] // 4), uint64)
    settings = (round(rate * 65536), 1 / (1 - rate), words, words.view(np.uint16))
    _drop(*arrays(x, out, step, number, _NO_IDS if ids is None else ids), *settings)
    return out


@kernel
def _adam(
    part: int,
    parts: int,
    weights: Array,
    mean: Array,
    square: Array,
    gradient: Array,
    live: Array,
    clear: bool,
    corrections: Array,
    lr: float,
    decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    root = math.sqrt(corrections[1])
    size, floor = float32(lr * root / corrections[0]), float32(epsilon * root)
    rate1, rate2, zero, least = (
        float32(1 - beta1),
        float32(1 - beta2),
        float32(0),
        float32(SMALLEST_MOMENT),
    )
    start, stop = share(part, parts, len(weights))
    for row in range(uint64(start), uint64(stop)):
        has_gradient = live[row]
        for column in range(uint64(weights.shape[1])):
            at = row, column
            slope = (gradient[at] if has_gradient else zero) + float32(decay) * weights[at]
            first = mean[at] + rate1 * (slope - mean[at])
            second = square[at] + rate2 * (slope * slope - square[at])
            mean[at] = zero if abs(first) < least else first
            square[at] = zero if second < least else second
            weights[at] -= size * first / (np.sqrt(second) + floor)
        if clear and has_gradient:
            for column in range(uint64(weights.shape[1])):
                gradient[row, column] = 0


@kernel
def _bpr(vectors: Array, penalised: Array, l2: float, losses: Array, slopes: Array) -> None:
    for row in range(len(losses)):
        margin = squares = float32(0)
        for column in range(vectors.shape[2]):
            margin += vectors[0, row, column] * (vectors[2, row, column] - vectors[1, row, column])
        for role in range(3):
            for column in range(penalised.shape[2]):
                squares += penalised[role, row, column] ** 2
        softplus = max(float(margin), 0.0) + math.log1p(math.exp(-abs(margin)))
        losses[row] = (softplus + l2 / 2 * squares) / len(losses)
        slopes[row] = 1 / (1 + math.exp(-margin)) / len(losses)


@kernel
def _bpr_backward(vectors: Array, slopes: Array, outer: float, out: Array) -> None:
    for row in range(len(slopes)):
        slope = float32(outer * slopes[row])
        for column in range(vectors.shape[2]):
            out[0, row, column] = slope * (vectors[2, row, column] - vectors[1, row, column])
        for column in range(vectors.shape[2]):
            out[2, row, column] = slope * vectors[0, row, column]
            out[1, row, column] = -out[2, row, column]


@kernel
def _unit(x: Array, out: Array, scales: Array) -> None:
    for row in range(len(x)):
        squares = float32(0)
        for column in range(x.shape[1]):
            squares += x[row, column] * x[row, column]
        scales[row] = scale = float32(1) / max(np.sqrt(squares), float32(SHORTEST))
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * scale


@kernel
def _unit_backward(units: Array, scales: Array, grad: Array, out: Array) -> None:
    for row in range(len(units)):
        along, scale = float32(0), scales[row]
        for column in range(units.shape[1]):
            along += units[row, column] * grad[row, column]
        for column in range(units.shape[1]):
            out[row, column] = (grad[row, column] - along * units[row, column]) * scale


@kernel
def _splitmix(state: uint64, index: uint64) -> uint64:
    z = state + index * uint64(GOLDEN)
    z = (z ^ (z >> uint64(30))) * uint64(MIX[0])
    z = (z ^ (z >> uint64(27))) * uint64(MIX[1])
    return z ^ (z >> uint64(31))


@kernel
def _key(step: Array, number: int) -> uint64:
    return _splitmix(_splitmix(uint64(0), uint64(step[0])), uint64(number))


@kernel
def _draw(out: Array, step: Array, number: int, bits: int) -> None:
    key, resolution = _key(step, number), 1 / (1 << bits)
    for at in range(len(out)):
        out[at] = np.int64(_splitmix(key, uint64(at)) >> uint64(64 - bits)) * resolution


@kernel
def _drop(
    x: Array,
    out: Array,
    step: Array,
    number: int,
    ids: Array,
    bar: int,
    scale: float,
    words: Array,
    quarters: Array,
) -> None:
    key, kept, dropped = _key(step, number), float32(scale), float32(0)
    for row in range(len(x)):
        first = (ids[row] if len(ids) else row) * len(words)
        for word in range(len(words)):
            words[word] = _splitmix(key, uint64(first + word))
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * (
                kept if np.int32(quarters[column]) >= np.int32(bar) else dropped
            )
