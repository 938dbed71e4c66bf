"""Reading a few rows of a large table, without a table-sized gradient for each read."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tuner_models.ops.device import kernels

# out[ids[b, m]] += weights[b, m] * vectors[b], with weights of one if there are none.
RowGradient = tuple[Tensor, Tensor, Tensor | None]


def rows(x: Tensor, ids: Tensor | None) -> Tensor:
    """`x[ids]`, or all of x for None. A parameter's gradient is then read through `gradient`."""
    return x if ids is None else _Rows.apply(x, ids)


def gather(x: Tensor, ids: Tensor) -> Tensor:
    """`x[ids]`, outside the gradient."""
    return kernels(x).gather(x.contiguous(), ids.contiguous())


def dots(vectors: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    """[batch, m]: `vectors[b] · table[ids[b, m]]`, without gathering the rows."""
    return _Dots.apply(vectors.contiguous(), table, ids.contiguous())


def row_gradients(parameter: Tensor) -> list[RowGradient]:
    """What backward passes have left for the optimiser, beside `parameter.grad`."""
    return vars(parameter).setdefault("row_gradients", [])


def gradient(parameter: Tensor, zeros: Tensor | None = None) -> Tensor:
    """Take the parameter's whole gradient. `zeros` is a buffer for it, if it has no dense part."""
    total, parameter.grad = parameter.grad, None
    if total is None:
        total = torch.zeros_like(parameter) if zeros is None else zeros
    pending = row_gradients(parameter)
    while pending:
        kernels(total).add_rows(total, *pending.pop())
    return total


def _pass_back(x: Tensor, piece: RowGradient) -> Tensor | None:
    if x.is_leaf:
        row_gradients(x).append(piece)
        return None
    total = x.new_zeros(x.shape)
    kernels(x).add_rows(total, *piece)
    return total


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ids: Tensor) -> Tensor:
        ctx.x, ctx.ids = x, ids
        return gather(x, ids)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None]:
        vectors = grad.reshape(-1, grad.shape[-1]).contiguous()
        return _pass_back(ctx.x, (ctx.ids.reshape(-1, 1), vectors, None)), None


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        ctx.inputs = vectors, table, ids
        return kernels(table).row_dots(vectors, table, ids)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (vectors, table, ids), grad = ctx.inputs, grad.contiguous()
        grad_vectors = kernels(table).sum_rows(table, ids, grad)
        return grad_vectors, _pass_back(table, (ids, vectors, grad)), None
