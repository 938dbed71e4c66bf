"""The form in which every other part sees the data."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Split:
    """Train, validation and test as float32 CSR with sorted int32 indices, one row per train user.

    A stored entry is an interaction and its value the rating, or 1 where the data has none, so a
    stored zero is a rating of zero.

    `train` has one column per catalogue item. `val` and `test` have those columns first, then one
    for each held-out item unseen in train: such items stay in the truth set but cannot be ranked.
    The catalogue is in a seeded random order, because equal scores are ranked by item index.
    """

    train: csr_array
    val: csr_array
    test: csr_array
    users: np.ndarray
    items: np.ndarray
    has_ratings: bool
    fingerprint: str
    times: np.ndarray | None = None  # of the first event of train's entries, in a split by time
    weights: np.ndarray | None = (
        None  # the summed weights of their events in train, unless all are 1
    )
    mask_validation: bool = False  # in the lists for test

    def masks(self, part: str) -> list[csr_array]:
        """What lists leave out when scored on "val" or "test", or when "served"."""
        held = {
            "served": [self.val, self.test],
            "test": [self.val] * self.mask_validation,
            "val": [],
        }
        return [self.train, *(each[:, : self.train.shape[1]] for each in held[part] if each.nnz)]


def disliked(ratings: np.ndarray, flag: bool) -> np.ndarray:
    """Ratings below zero, and zero too where they are a `flag` of -1, 0 or 1 and no scale."""
    return ratings <= 0 if flag else ratings < 0
