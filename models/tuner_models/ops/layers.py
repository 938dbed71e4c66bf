"""Small layers, each fused into one kernel a direction."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from tuner_models.ops.device import kernels

SCORES_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 25}  # of a softmax loss; the CPU's stay in its cache


def bpr(vectors: Tensor, penalised: Tensor, l2: float) -> Tensor:
    """mean softplus(u·j − u·i) + l2/2B ‖penalised‖², for [3, B, d] `vectors` = u, i, j."""
    return _BPR.apply(vectors.contiguous(), penalised.contiguous(), l2)


def in_batch_softmax(vectors: Tensor, group: int, temperature: float, rho: float) -> Tensor:
    """mean −cos(u, i)/τ + ρ log Σ_j exp(cos(u, j)/τ), for [2, B, d] `vectors` = u, i.

    The batch is cut into runs of `group` pairs, and j is every other item of u's run.
    """
    return _InBatchSoftmax.apply(unit(vectors), group, temperature, rho)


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


class _InBatchSoftmax(torch.autograd.Function):
    """The gradient is found with the loss, so that no run's square of scores is kept."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, group: int, temperature: float, rho: float) -> Tensor:
        count, product = vectors.shape[1], kernels(vectors).dense_by_dense
        loss, slopes = (vectors[0] * vectors[1]).sum() / -temperature, vectors.flip(0).neg_()
        step = group * max(1, SCORES_AT_ONCE[vectors.device.type] // group**2)
        whole = count - count % group  # a last, shorter run comes on its own
        for start, stop in pairwise([*range(0, whole, step), whole, count]):
            if (size := min(group, stop - start)) < 2:
                continue
            users, items = vectors[:, start:stop].unflatten(1, (-1, size))
            # Cosines are at most 1, so subtracting that does the work of each row's maximum.
            shares = product(users / temperature, items.mT).sub_(1 / temperature).exp_()
            shares.diagonal(0, 1, 2).zero_()
            totals = shares.sum(2, keepdim=True)
            loss += rho * (totals.log().sum() + (stop - start) / temperature)
            scales = rho / totals
            slopes[0, start:stop] += (product(shares, items) * scales).flatten(0, 1)
            slopes[1, start:stop] += product(shares.mT, users * scales).flatten(0, 1)
        ctx.slopes, ctx.scale = slopes, 1 / (temperature * count)
        return loss / count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.slopes * (grad * ctx.scale), None, None, None


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, ctx.scales = kernels(x).unit(x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return kernels(grad).unit_backward(*ctx.saved_tensors, ctx.scales, grad.contiguous())
