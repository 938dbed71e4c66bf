"""The baseline that every front is shown beside."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tuner_models import ops
from tuner_models.base import Context, Model
from tuner_models.scorers import Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Popularity(Model):
    """The same list for everyone: items by their number of training users."""

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        yield same_for_all(ops.binary(train).sum(axis=0), train, ctx)


def same_for_all(scores: np.ndarray, train: csr_array, ctx: Context) -> Scorer:
    from tuner_models.fold_in import Constant

    everyone = np.ones((train.shape[0], 1))
    chain = ops.dense(everyone, ctx.device), ops.dense(scores[None, :], ctx.device)
    return Products(chain, fold_in=lambda: [Constant()])
