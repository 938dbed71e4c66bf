"""Small layers, each fused into one kernel a direction."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tuner_models.ops.device import kernels


def bpr(vectors: Tensor, penalised: Tensor, l2: float) -> Tensor:
    """mean softplus(u·j − u·i) + l2/2B ‖penalised‖², for [3, B, d] `vectors` = u, i, j."""
    return _BPR.apply(vectors.contiguous(), penalised.contiguous(), l2)


def unit(x: Tensor, heads: int = 1) -> Tensor:
    """Each row, or each head's share of it, scaled to length one. Zero rows stay zero."""
    return _Unit.apply(x.contiguous().view(-1, x.shape[-1] // heads)).view(x.shape)


def softmax(logits: Tensor) -> Tensor:
    """Over the few columns of each of many rows, where torch's kernel idles its vector lanes."""
    return logits.T.contiguous().softmax(0).T.contiguous()


class _BPR(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, penalised: Tensor, l2: float) -> Tensor:
        ctx.save_for_backward(vectors, penalised)
        losses, ctx.slopes = kernels(vectors).bpr(vectors, penalised, l2)
        ctx.l2 = l2
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs = (*ctx.saved_tensors, ctx.l2, ctx.slopes, grad)
        vectors, penalised = kernels(grad).bpr_backward(*inputs)
        return vectors, penalised, None


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, ctx.scales = kernels(x).unit(x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return kernels(grad).unit_backward(*ctx.saved_tensors, ctx.scales, grad.contiguous())
