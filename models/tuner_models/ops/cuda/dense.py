"""One-pass kernels over dense rows: the optimiser, the loss, unit length and random numbers."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from torch import Tensor

from tuner_models.ops import constants
from tuner_models.ops.cuda.rows import row_cells, tile

BLOCK = 1024
GOLDEN, MIX1, MIX2 = map(tl.constexpr, (constants.GOLDEN, *constants.MIX))
SHORTEST = tl.constexpr(constants.SHORTEST)


def adam(
    parameter: Tensor,
    moments: Tensor,
    grad: Tensor,
    touched: list[Tensor] | None,
    corrections: Tensor,
    settings: tuple[float, ...],
) -> None:
    lr, decay, beta1, beta2, epsilon = map(float, settings)
    count = parameter.numel()
    _adam[(triton.cdiv(count, BLOCK),)](
        parameter,
        *moments,
        grad.contiguous(),
        corrections,
        count,
        lr,
        decay,
        1 - beta1,
        1 - beta2,
        epsilon,
        touched is not None,
        BLOCK,
    )


def bpr(vectors: Tensor, penalised: Tensor, l2: float) -> tuple[Tensor, Tensor]:
    losses, slopes = vectors.new_empty(2, vectors.shape[1])
    _bpr[(len(losses),)](
        vectors, penalised, losses, slopes, float(l2), *_widths(vectors, penalised)
    )
    return losses, slopes


def bpr_backward(
    vectors: Tensor, penalised: Tensor, l2: float, slopes: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    outs = torch.empty_like(vectors), torch.empty_like(penalised)
    _bpr_backward[(len(slopes),)](
        vectors, penalised, slopes, grad, *outs, float(l2), *_widths(vectors, penalised)
    )
    return outs


def unit(x: Tensor) -> tuple[Tensor, Tensor]:
    out, scales, shape = torch.empty_like(x), x.new_empty(len(x)), tile(x.shape[1], BLOCK)
    _unit[(triton.cdiv(len(x), shape[0]),)](x, out, scales, *x.shape, *shape)
    return out, scales


def unit_backward(units: Tensor, scales: Tensor, grad: Tensor) -> Tensor:
    out, shape = torch.empty_like(grad), tile(grad.shape[1], BLOCK)
    _unit_backward[(triton.cdiv(len(grad), shape[0]),)](
        units, scales, grad, out, *grad.shape, *shape
    )
    return out


def draw(out: Tensor, step: Tensor, number: int) -> None:
    bits = 24 if out.dtype == torch.float32 else 53
    _draw[(triton.cdiv(out.numel(), BLOCK),)](out, step, number, out.numel(), bits, BLOCK)


def drop(x: Tensor, step: Tensor, number: int, ids: Tensor | None, rate: float) -> Tensor:
    out, shape = torch.empty_like(x), tile(x.shape[1], BLOCK)
    settings = round(rate * 65536), 1 / (1 - rate)
    _drop[(triton.cdiv(len(x), shape[0]),)](x, out, step, ids, number, *settings, *x.shape, *shape)
    return out


def _widths(vectors: Tensor, penalised: Tensor) -> tuple[int, int, int]:
    widths = vectors.shape[2], penalised.shape[2]
    return *widths, triton.next_power_of_2(max(widths))


@triton.jit
def _adam(
    weights: tl.tensor,
    mean: tl.tensor,
    square: tl.tensor,
    gradient: tl.tensor,
    corrections: tl.tensor,
    count: tl.tensor,
    lr: tl.tensor,
    decay: tl.tensor,
    rate1: tl.tensor,
    rate2: tl.tensor,
    epsilon: tl.tensor,
    CLEAR: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = at < count
    weight, raw = tl.load(weights + at, live), tl.load(gradient + at, live)
    first, second = tl.load(mean + at, live), tl.load(square + at, live)
    slope = raw + decay * weight
    first += rate1 * (slope - first)
    second += rate2 * (slope * slope - second)
    root = tl.sqrt(tl.load(corrections + 1))
    size = lr * root / tl.load(corrections)
    tl.store(mean + at, first, live)
    tl.store(square + at, second, live)
    tl.store(weights + at, weight - size * first / (tl.sqrt(second) + epsilon * root), live)
    if CLEAR:
        tl.store(gradient + at, tl.zeros_like(raw), live & (raw != 0))


@triton.jit
def _triple(array: tl.tensor, WIDTH: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """Pointers to this program's user, positive and negative rows of [3, batch, WIDTH]."""
    columns = tl.arange(0, COLUMNS)
    user, apart = array + tl.program_id(0) * WIDTH + columns, tl.num_programs(0) * WIDTH
    return user, user + apart, user + 2 * apart, columns < WIDTH


@triton.jit
def _load_triple(array: tl.tensor, WIDTH: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    user, positive, negative, inside = _triple(array, WIDTH, COLUMNS)
    return (
        tl.load(user, inside, 0.0),
        tl.load(positive, inside, 0.0),
        tl.load(negative, inside, 0.0),
    )


@triton.jit
def _store_triple(
    array: tl.tensor, values: tl.tuple, WIDTH: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    user, positive, negative, inside = _triple(array, WIDTH, COLUMNS)
    tl.store(user, values[0], inside)
    tl.store(positive, values[1], inside)
    tl.store(negative, values[2], inside)


@triton.jit
def _bpr(
    vectors: tl.tensor,
    penalised: tl.tensor,
    losses: tl.tensor,
    slopes: tl.tensor,
    l2: tl.tensor,
    WIDTH: tl.constexpr,
    PENALISED: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    u, i, j = _load_triple(vectors, WIDTH, COLUMNS)
    a, b, c = _load_triple(penalised, PENALISED, COLUMNS)
    margin = tl.sum(u * (j - i))
    softplus = tl.maximum(margin, 0.0) + tl.log(1 + tl.exp(-tl.abs(margin)))
    loss = softplus + l2 / 2 * tl.sum(a * a + b * b + c * c)
    tl.store(losses + tl.program_id(0), loss / tl.num_programs(0))
    tl.store(slopes + tl.program_id(0), 1 / (1 + tl.exp(-margin)) / tl.num_programs(0))


@triton.jit
def _bpr_backward(
    vectors: tl.tensor,
    penalised: tl.tensor,
    slopes: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    out_penalised: tl.tensor,
    l2: tl.tensor,
    WIDTH: tl.constexpr,
    PENALISED: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    u, i, j = _load_triple(vectors, WIDTH, COLUMNS)
    a, b, c = _load_triple(penalised, PENALISED, COLUMNS)
    slope = tl.load(grad) * tl.load(slopes + tl.program_id(0))
    shrink = tl.load(grad) * l2 / tl.num_programs(0)
    _store_triple(out, (slope * (j - i), -slope * u, slope * u), WIDTH, COLUMNS)
    _store_triple(out_penalised, (shrink * a, shrink * b, shrink * c), PENALISED, COLUMNS)


@triton.jit(do_not_specialize=["count"])
def _unit(
    x: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, at, live = row_cells(count, WIDTH, ROWS, COLUMNS)
    values = tl.load(x + at, live, 0.0)
    scale = 1 / tl.maximum(tl.sqrt(tl.sum(values * values, 1, keep_dims=True)), SHORTEST)
    tl.store(scales + rows, scale, rows < count)
    tl.store(out + at, values * scale, live)


@triton.jit(do_not_specialize=["count"])
def _unit_backward(
    units: tl.tensor,
    scales: tl.tensor,
    grad: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, at, live = row_cells(count, WIDTH, ROWS, COLUMNS)
    direction, slope = tl.load(units + at, live, 0.0), tl.load(grad + at, live, 0.0)
    across = slope - tl.sum(direction * slope, 1, keep_dims=True) * direction
    tl.store(out + at, across * tl.load(scales + rows, rows < count), live)


@triton.jit
def _splitmix(state: tl.tensor, index: tl.tensor) -> tl.tensor:
    z = state + index.to(tl.uint64) * GOLDEN
    z = (z ^ (z >> 30)) * MIX1
    z = (z ^ (z >> 27)) * MIX2
    return z ^ (z >> 31)


@triton.jit
def _random_words(step: tl.tensor, number: tl.tensor, positions: tl.tensor) -> tl.tensor:
    return _splitmix(_splitmix(_splitmix(0, tl.load(step)), number), positions)


@triton.jit(do_not_specialize=["number"])
def _draw(
    out: tl.tensor,
    step: tl.tensor,
    number: tl.tensor,
    count: tl.tensor,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    whole = (_random_words(step, number, at) >> (64 - BITS)).to(tl.int64)
    tl.store(out + at, whole.to(out.dtype.element_ty) * (1 / (1 << BITS)), at < count)


@triton.jit(do_not_specialize=["number", "bar", "count"])
def _drop(
    x: tl.tensor,
    out: tl.tensor,
    step: tl.tensor,
    ids: tl.tensor,
    number: tl.tensor,
    bar: tl.tensor,
    scale: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, at, live = row_cells(count, WIDTH, ROWS, COLUMNS)
    if ids is not None:
        rows = tl.load(ids + rows, rows < count, 0)
    columns = tl.arange(0, COLUMNS)[None, :]
    words = _random_words(step, number, rows * ((WIDTH + 3) // 4) + columns // 4)
    quarters = (words >> (columns % 4 * 16).to(tl.uint64)).to(tl.int32) & 0xFFFF
    tl.store(out + at, tl.load(x + at, live) * tl.where(quarters >= bar, scale, 0.0), live)
