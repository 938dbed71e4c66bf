"""The long tail and the user groups, both from train alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tuner_metrics.base import MOST_GROUPS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HEAD_PERCENT = 80
BANDS = 5


def item_degrees(train: csr_array) -> np.ndarray:
    return np.bincount(train.indices, minlength=train.shape[1])


def pair_rows(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry. Unlike `nonzero`, it keeps ratings of zero."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def tail_membership(train: csr_array) -> np.ndarray:
    """How far each item is in the tail, from 0 to 1. Items tied at the cut share equally."""
    degrees = item_degrees(train)
    descending = np.sort(degrees)[::-1]
    head_size = 1 + np.searchsorted(100 * descending.cumsum(), HEAD_PERCENT * degrees.sum())
    cut = descending[head_size - 1]
    tied_in_tail = np.count_nonzero(descending[head_size:] == cut)
    tied = degrees == cut
    return np.where(tied, tied_in_tail / np.count_nonzero(tied), degrees < cut)


def popularity_bands(train: csr_array) -> np.ndarray:
    """Each item's fifth of train, from 0 for the most popular. Equal items stay together."""
    degrees = item_degrees(train)
    pairs = np.bincount(degrees, degrees)  # of the items with each degree
    middle = train.nnz - pairs.cumsum() + pairs / 2
    return np.minimum(BANDS * middle // train.nnz, BANDS - 1).astype(int)[degrees]


def user_groups(train: csr_array, protocol: str) -> np.ndarray:
    """Quartiles of activity, or of rating sums under the audit protocol, numbered from 0.

    Upper bounds are inclusive, so equal users stay together, and empty groups get no number.
    As in `pandas.qcut`, a quartile of no width is dropped, but not if one group would be left.
    """
    weights = train.data if protocol == "audit" else None
    activity = np.bincount(pair_rows(train), weights, minlength=train.shape[0])
    bounds = np.quantile(activity, [0.25, 0.5, 0.75])
    inner = bounds[(activity.min() < bounds) & (bounds < activity.max())]
    quartiles = np.searchsorted(inner if len(inner) else bounds, activity)
    return np.unique(quartiles, return_inverse=True)[1]


def evaluated_groups(truth: csr_array, groups: np.ndarray) -> np.ndarray:
    """The groups that have a user with a held-out item. Metrics that compare groups need two."""
    return np.unique(groups[(np.diff(truth.indptr) > 0) & (groups >= 0)])


def largest_groups(item_groups: np.ndarray) -> np.ndarray:
    """The item groups whose exposure is recorded one by one, the largest first."""
    return np.argsort(-np.bincount(item_groups[item_groups >= 0]), kind="stable")[:MOST_GROUPS]
