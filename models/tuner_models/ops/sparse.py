"""A CSR matrix on a device, and products of sparse and dense matrices."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.device import kernels
from tuner_models.ops.lookup import gather

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


def binary(matrix: csr_array) -> csr_array:
    """A one for each stored entry, zero ratings included."""
    ones = matrix.copy()
    ones.data = np.ones(matrix.nnz, np.float32)
    return ones


@dataclass(eq=False)
class Sparse:
    """CSR with int32 indices and float32 values."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    columns: int
    symmetric: bool = False
    users: int = 0  # of a user-item graph, which come before the items
    used_once: bool = False  # so not worth transposing for the backward pass
    plans: dict[str, Any] = field(default_factory=dict)  # what kernels derive from the pattern

    @classmethod
    def from_scipy(
        cls, matrix: sparray, device: str | torch.device = "cpu", sort: bool = True
    ) -> Sparse:
        csr = matrix.tocsr()
        csr = csr.sorted_indices() if sort and not csr.has_sorted_indices else csr
        return cls(
            torch.tensor(csr.indptr, dtype=torch.int32, device=device),
            torch.tensor(csr.indices, dtype=torch.int32, device=device),
            torch.tensor(csr.data, dtype=torch.float32, device=device),
            csr.shape[1],
        )

    @classmethod
    def diagonal(cls, values: Tensor) -> Sparse:
        steps = torch.arange(len(values) + 1, dtype=torch.int32, device=values.device)
        return cls(steps, steps[:-1], values, len(values))

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.shape[0] - 1, self.columns

    @cached_property
    def row_of_entry(self) -> Tensor:
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))

    @cached_property
    def by_column(self) -> Tensor:
        """The entries in the order in which the transpose stores them."""
        return self.indices.argsort(stable=True)

    @property
    def T(self) -> Sparse:
        return self if self.symmetric else self._transpose

    @cached_property
    def _transpose(self) -> Sparse:
        order = self.by_column
        columns = torch.arange(self.columns + 1, dtype=torch.int32, device=order.device)
        indptr = torch.searchsorted(self.indices[order], columns, out_int32=True)
        return Sparse(indptr, self.row_of_entry[order], self.values[order], self.shape[0])

    def __getitem__(self, rows: slice) -> Sparse:
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        first, last = int(indptr[0]), int(indptr[-1])
        entries = slice(first, last)
        return Sparse(indptr - first, self.indices[entries], self.values[entries], self.columns)

    def take(self, rows: Tensor) -> Sparse:
        """Those rows, of a matrix on the CPU."""
        indptr, indices, values, _ = kernels(rows).restrict(self, rows, None)
        return Sparse(indptr, indices, values, self.columns)

    def to_dense(self) -> Tensor:
        full = self.values.new_zeros(self.shape)
        full[self.row_of_entry, self.indices] = self.values
        return full

    def times(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """`self @ x`, differentiable in `x` and `weights`.

        `weights` [entries, heads] replaces the values, each head weighing its share of x's columns.
        """
        if x.shape[0] != self.columns:
            raise ValueError(f"cannot multiply {self.shape} by {tuple(x.shape)}")
        return _Product.apply(self, x, weights)

    def entry_dots(self, left: Tensor, right: Tensor, heads: int) -> Tensor:
        """[entries, heads]: left[row] · right[column] within each head. Outside the gradient."""
        return kernels(left).entry_dots(self, left.contiguous(), right.contiguous(), heads)

    def state(self) -> dict[str, Tensor]:
        arrays = {"indptr": self.indptr, "indices": self.indices, "values": self.values}
        return arrays | {"columns": torch.tensor(self.columns)}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Sparse:
        return cls(state["indptr"], state["indices"], state["values"], int(state["columns"]))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, x: Tensor, weights: Tensor | None) -> Tensor:
        x = x.contiguous()
        weights = None if weights is None else weights.contiguous()
        ctx.matrix = matrix
        ctx.save_for_backward(x if ctx.needs_input_grad[2] else None, weights)
        return kernels(x).pull(matrix, x, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        matrix, (x, weights), grad = ctx.matrix, ctx.saved_tensors, grad.contiguous()
        grad_x = grad_weights = None
        if ctx.needs_input_grad[1] and matrix.used_once:
            grad_x = grad.new_zeros(matrix.columns, grad.shape[1])
            kernels(grad).push(matrix, grad, weights, grad_x)
        elif ctx.needs_input_grad[1]:
            reordered = None if weights is None else gather(weights, matrix.by_column)
            grad_x = kernels(grad).pull(matrix.T, grad, reordered)
        if ctx.needs_input_grad[2]:
            grad_weights = matrix.entry_dots(grad, x, weights.shape[1])
        return None, grad_x, grad_weights


class _DenseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return kernels(a).dense_by_dense(a, b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), product = ctx.saved_tensors, kernels(grad).dense_by_dense
        needs_a, needs_b = ctx.needs_input_grad
        return product(grad, b.T) if needs_a else None, product(a.T, grad) if needs_b else None


def matmul(a: Tensor | Sparse, b: Tensor | Sparse, add_to: Tensor | None = None) -> Tensor:
    """`a @ b` as a dense tensor, added in place to `add_to` if that is given."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply {tuple(a.shape)} by {tuple(b.shape)}")
    if isinstance(a, Sparse) and isinstance(b, Sparse) and a.values.is_cpu:
        return kernels(a.values).sparse_by_sparse(a, b, add_to)
    if isinstance(b, Sparse):
        left = a.to_dense() if isinstance(a, Sparse) else a
        return kernels(left).dense_by_sparse(left, b, add_to)
    if isinstance(a, Sparse):
        return a.times(b) if add_to is None else add_to.add_(a.times(b))
    return _DenseProduct.apply(a, b) if add_to is None else add_to.addmm_(a, b)
