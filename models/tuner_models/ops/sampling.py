"""Training triples for a whole epoch at once, on the device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.device import kernels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.ops.noise import Noise


class Sampler:
    """Draws (user, item they have, item they lack) as node numbers: users first, then items."""

    def __init__(
        self, train: csr_array, batch: int, by_user: bool, noise: Noise, device: str
    ) -> None:
        self._users, self._items = train.shape
        self._by_user, self._noise = by_user, noise
        degrees = np.diff(train.indptr)
        users = np.repeat(np.arange(self._users), degrees)
        # A user who has every item prefers nothing.
        usable = (degrees > 0) & (degrees < self._items)
        if not usable.any():
            raise ValueError(
                "no user has both an item and an item they lack, so nothing can be learned"
            )
        self.batch = min(batch, train.nnz)
        self.steps = -(-train.nnz // self.batch)
        # How many items a user lacks below each one they have, offset so that the whole is sorted.
        lacking = train.indices - (np.arange(train.nnz) - train.indptr[users])
        self._user, self._item, self._start, self._degree, self._lacking, self._pool = (
            torch.tensor(array, dtype=torch.int64, device=device)
            for array in (
                users,
                train.indices,
                train.indptr,
                degrees,
                users * self._items + lacking,
                np.flatnonzero(usable if by_user else usable[users]),
            )
        )

    def epoch(self) -> Tensor:
        """[steps, 3, batch]. The last batch is filled up, so that every step has one shape."""
        noise, count, pool = self._noise, self.steps * self.batch, self._pool
        if self._by_user:
            users = pool.take(noise.below(len(pool), count))
            pairs = self._start.take(users) + noise.below(self._degree.take(users), count)
        else:
            shuffled = pool.take(noise.below(1 << 53, len(pool)).argsort(stable=True))
            pairs = shuffled.repeat(-(-count // len(pool)))[:count]
            users = self._user.take(pairs)
        # The r-th lacking item is r plus the number of owned items before it: no draw is rejected.
        rank = noise.below((self._items - self._degree).take(users), count)
        keys = rank.add(users, alpha=self._items)
        negatives = rank.add_(kernels(keys).count_up_to(self._lacking, self._start, users, keys))
        triples = (users, self._item.take(pairs).add_(self._users), negatives.add_(self._users))
        return torch.stack([nodes.view(self.steps, self.batch) for nodes in triples], 1)
