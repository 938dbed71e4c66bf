"""From any history to a user's row in the first factor of a chain of `Products`.

The rest of the chain is the fitted model's own, so a new user is scored as a known one is.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_models import ops
from tuner_models.ops.compiling import jit
from tuner_models.ops.degrees import scale_by_degrees
from tuner_models.ops.neighbours import LOW_BITS, _move_largest_first, _similarity

# A learnt user vector grows more slowly than the sum of its items' vectors. Any power from 0.5 to
# 0.75 did about equally well on validation, for BPR-MF and LightGCN.
LENGTH_POWER = 0.6


@dataclass(eq=False)
class FoldIn(ABC):
    """Fields are tensors, sparse matrices, numbers or None, so that saving needs no pickle."""

    @property
    def width(self) -> int:
        """Roughly how many numbers a history takes on the way."""
        return 1

    @abstractmethod
    def rows(self, histories: ops.Sparse, known: np.ndarray) -> Tensor | ops.Sparse:
        """`known` is the user of train whom each of the weighted `histories` continues, or -1."""


@dataclass(eq=False)
class Scaled(FoldIn):
    """The history itself, with a factor for each item."""

    scale: Tensor | None = None

    def rows(self, histories: ops.Sparse, known: np.ndarray) -> ops.Sparse:
        if self.scale is None:
            return histories
        values = histories.values.numpy() * self.scale.numpy()[histories.indices.numpy()]
        return ops.Sparse(
            histories.indptr, histories.indices, torch.from_numpy(values), histories.columns
        )


@dataclass(eq=False)
class Constant(FoldIn):
    """For a model that gives everyone the same list."""

    def rows(self, histories: ops.Sparse, known: np.ndarray) -> Tensor:
        return torch.ones(len(known), 1)


@dataclass(eq=False)
class Projected(FoldIn):
    """n^-power · x · table + intercept, for a history x of n items."""

    table: Tensor
    intercept: Tensor
    power: float = 0.0

    @classmethod
    def regressed(cls, users: Tensor, items: Tensor, train: csr_array) -> Projected:
        """The least-squares fit of [users, dim] learnt vectors to the sums of their items'.

        It needs nothing of the encoder that made them, and keeps their scale, which a
        re-ranker's strength is set for.
        """
        vectors = items.numpy(force=True).T
        sums = scale_by_degrees(ops.binary(train), -LENGTH_POWER, 0) @ vectors
        targets = users.numpy(force=True)
        centre = sums.mean(0)
        sums -= centre
        weights = np.linalg.lstsq(sums.T @ sums, sums.T @ targets, rcond=1e-8)[0]
        intercept = targets.mean(0, dtype=float) - centre @ weights
        return cls(ops.dense(vectors @ weights, "cpu"), ops.dense(intercept, "cpu"), LENGTH_POWER)

    def rows(self, histories: ops.Sparse, known: np.ndarray) -> Tensor:
        arrays = self.table.numpy(), self.intercept.numpy(), float(self.power)
        return torch.from_numpy(_project(*_csr(histories), *arrays))


@dataclass(eq=False)
class _AmongUsers(FoldIn):
    """A graph among users has no self loops, so a history gets no edge to its own user.

    A history that equals one in train is taken for that user's.
    """

    holders: ops.Sparse  # train's pattern, as [items, users]
    sizes: Tensor  # of train's rows

    @property
    def width(self) -> int:
        return len(self.sizes)

    def _overlaps(self, histories: ops.Sparse, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items that each history shares with each user, and its own user or -1."""
        overlaps = ops.matmul(histories, self.holders).numpy()
        lengths = np.diff(histories.indptr.numpy())
        return overlaps, _own_users(overlaps, lengths, self.sizes.numpy(), known)


@dataclass(eq=False)
class UserRidge(_AmongUsers):
    """x D Rᵀ E · inverse, pruned as the fit's own rows are. D and E are the two scales."""

    item_scale: Tensor
    user_scale: Tensor
    inverse: Tensor
    prune: float

    def rows(self, histories: ops.Sparse, known: np.ndarray) -> Tensor:
        _, own = self._overlaps(histories, known)
        shared = ops.matmul(Scaled(self.item_scale).rows(histories, known), self.holders)
        edges = ops.matmul(shared.mul_(self.user_scale), self.inverse)
        edges.numpy()[own >= 0, own[own >= 0]] = 0
        size = edges.abs()
        return edges.mul_(size > self.prune * size.amax(dim=1, keepdim=True))


@dataclass(eq=False)
class NearestUsers(_AmongUsers):
    """The most similar users. Given `weakest`, the users who would count it as a neighbour."""

    neighbours: int
    similarity: int  # an index into `SIMILARITIES`
    shrink: float
    weakest: Tensor | None = None

    @staticmethod
    def weakest_edges(graph: csr_array, neighbours: int) -> Tensor:
        """For each user, the key that a neighbour must reach; 0 while there is room for more."""
        keys = graph.data.view(np.int32).astype(np.int64) << 32 | LOW_BITS - np.int64(graph.indices)
        sizes, weakest = np.diff(graph.indptr), np.zeros(graph.shape[0], np.int64)
        weakest[sizes > 0] = np.minimum.reduceat(keys, graph.indptr[:-1][sizes > 0])
        return torch.from_numpy(weakest * (sizes >= neighbours))

    def rows(self, histories: ops.Sparse, known: np.ndarray) -> ops.Sparse:
        overlaps, own = self._overlaps(histories, known)
        weakest = np.empty(0, np.int64) if self.weakest is None else self.weakest.numpy()
        lengths, sizes = np.diff(histories.indptr.numpy()), self.sizes.numpy()
        rule = self.neighbours, self.similarity, float(self.shrink)
        arrays = _nearest(overlaps, lengths, sizes, own, weakest, *rule)
        indptr, indices, values = map(torch.from_numpy, arrays)
        return ops.Sparse(indptr, indices, values, len(sizes))


KINDS: dict[str, Any] = {
    each.__name__: each for each in (Scaled, Constant, Projected, UserRidge, NearestUsers)
}


def among_users(pairs: csr_array) -> tuple[ops.Sparse, Tensor]:
    """The first two fields of a fold-in that works on a graph among users."""
    return ops.Sparse.from_scipy(pairs.T), ops.dense(np.diff(pairs.indptr), "cpu")


def state(fold_ins: Sequence[FoldIn]) -> dict[str, Tensor]:
    arrays = {}
    for term, each in enumerate(fold_ins):
        prefix = f"{term}.{type(each).__name__}"
        arrays[prefix] = torch.zeros(1)  # for a kind that has no fields
        for field in fields(each):
            name, value = f"{prefix}.{field.name}", getattr(each, field.name)
            if isinstance(value, ops.Sparse):
                arrays |= {f"{name}.{part}": array for part, array in value.state().items()}
            elif value is not None:
                arrays[name] = value if isinstance(value, Tensor) else torch.tensor(np.array(value))
    return arrays


def from_state(arrays: Mapping[str, Tensor]) -> list[FoldIn]:
    terms: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
    for name, array in arrays.items():
        term, kind, *path = name.split(".")
        values = terms[int(term), kind]
        if len(path) == 2:
            values.setdefault(path[0], {})[path[1]] = array
        elif path:
            values[path[0]] = array if array.ndim else array.item()
    return [
        KINDS[kind](
            **{n: ops.Sparse.from_state(x) if isinstance(x, dict) else x for n, x in values.items()}
        )
        for (_, kind), values in sorted(terms.items())
    ]


def _csr(matrix: ops.Sparse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.numpy(), matrix.indices.numpy(), matrix.values.numpy()


@jit(nogil=True)
def _project(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    intercept: np.ndarray,
    power: float,
) -> np.ndarray:
    rows = np.empty((len(indptr) - 1, len(intercept)), np.float32)
    for user, row in enumerate(rows):
        row[:], share = intercept, max(indptr[user + 1] - indptr[user], 1) ** -power
        for entry in range(indptr[user], indptr[user + 1]):
            weight, vector = np.float32(share * values[entry]), table[indices[entry]]
            for column in range(len(row)):
                row[column] += weight * vector[column]
    return rows


@jit(nogil=True)
def _own_users(
    overlaps: np.ndarray, lengths: np.ndarray, sizes: np.ndarray, known: np.ndarray
) -> np.ndarray:
    own = known.copy()
    for row, length in enumerate(lengths):
        for user in range(len(sizes) if own[row] < 0 else 0):
            if sizes[user] == length and overlaps[row, user] == length:
                own[row] = user
                break
    return own


@jit(nogil=True, error_model="numpy")
def _nearest(
    overlaps: np.ndarray,
    lengths: np.ndarray,
    sizes: np.ndarray,
    own: np.ndarray,
    weakest: np.ndarray,
    k: int,
    kind: int,
    shrink: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the similarities and the ties of `ops.neighbours.nearest`."""
    count, users = overlaps.shape
    room = count * (users if len(weakest) else min(k, users))
    indptr, indices = np.zeros(count + 1, np.int32), np.empty(room, np.int32)
    values, similar = np.empty(room, np.float32), np.empty(users, np.float32)
    keys, bits, filled = np.empty(users, np.int64), similar.view(np.int32), 0
    for row in range(count):
        found, length = 0, np.float64(lengths[row])
        place = own[row] if own[row] >= 0 else users  # a new user loses every tie
        for user in range(users):
            if overlaps[row, user] and user != own[row]:
                shared, size = np.float64(overlaps[row, user]), np.float64(sizes[user])
                similar[user] = _similarity(kind, shared, length, size, shrink)
                high = np.int64(bits[user]) << 32
                keys[found], found = high | LOW_BITS - user, found + 1
                if len(weakest) and high | LOW_BITS - place >= weakest[user]:
                    indices[filled], values[filled], filled = user, similar[user], filled + 1
        # A small basket may be nobody's neighbour, and would then score every item 0.
        if not len(weakest) or (filled == indptr[row] and own[row] < 0):
            _move_largest_first(keys, found, k)
            for user in np.sort(LOW_BITS - (keys[: min(found, k)] & LOW_BITS)):
                indices[filled], values[filled], filled = user, similar[user], filled + 1
        indptr[row + 1] = filled
    return indptr, indices[:filled], values[:filled]
