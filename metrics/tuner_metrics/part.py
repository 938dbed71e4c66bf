"""All that metrics need to know about a held-out part, whatever the lists."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_metrics.population import (
    BANDS,
    evaluated_groups,
    item_degrees,
    largest_groups,
    pair_rows,
    popularity_bands,
)


class Part:
    """Arrays on the device. "Users" are those with a held-out item, renumbered from 0.

    "Pairs" are the held-out pairs whose item is in the catalogue, since no other can be a hit.
    "Sides" are an item's membership of the head and of the tail, as two columns.
    """

    def __init__(
        self,
        train: csr_array,
        truth: csr_array,
        *,
        tail: np.ndarray,
        groups: np.ndarray,
        protocol: str,
        masked: csr_array | None,
        device: str,
        item_groups: np.ndarray | None = None,
    ) -> None:
        def real(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float64, device=device)

        def whole(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.int64, device=device)

        rows = np.flatnonzero(np.diff(truth.indptr))
        truth_sizes = np.diff(truth.indptr)[rows]
        self.protocol = protocol
        self.n_users, self.n_items = len(rows), train.shape[1]
        self.rows = None if self.n_users == train.shape[0] else whole(rows)
        self.truth_size = whole(truth_sizes)

        degrees = item_degrees(train)
        sides = np.stack([1.0 - tail, tail], axis=1)
        self.sides = real(sides)
        self.bands = real(np.eye(BANDS)[popularity_bands(train)])
        self.candidate_sides = real(_candidate_counts(train, masked, rows) @ sides)
        # Indexed by item + 1, so that an empty slot reads a zero.
        self.tail = real(np.r_[0, tail])
        self.degree = real(np.r_[0, degrees])
        counts = torch.arange(self.n_users + 1, dtype=torch.float64, device=device)
        self.count_log_count = counts * counts.clamp(min=1).log2()

        pairs = truth[rows][:, : self.n_items]
        users, items = pair_rows(pairs), pairs.indices
        self.pair_user, self.pair_entry = whole(users), whole(items + 1).int()
        self.pair_surprise = real(np.log2(train.nnz / degrees[items].clip(min=1)))
        self.pair_rarity = real(1 - degrees[items] / train.shape[0])
        self.pair_sides = real(sides[items])
        self.held_out_sides = self.pair_sides.sum(0)

        self.n_providers = 0 if item_groups is None else int(item_groups.max()) + 1
        if item_groups is not None:  # items in no group get the number after the last
            self.provider = whole(np.where(item_groups < 0, self.n_providers, item_groups))
            self.provider_size = real(np.bincount(item_groups[item_groups >= 0]))
            self.largest_providers = whole(largest_groups(item_groups))

        # Users in no group get the number after the last, which metrics then leave out.
        labels = evaluated_groups(truth, groups)
        self.n_groups, self.group_labels = len(labels), labels.tolist()
        numbers = np.where(groups[rows] < 0, len(labels), np.searchsorted(labels, groups[rows]))
        self.group = whole(numbers)
        self.group_size = real(np.bincount(numbers)[: self.n_groups])


class Cutoff:
    """A part's constants at one cut-off. Tables by rank start with a zero, for a miss."""

    def __init__(self, part: Part, k: int) -> None:
        ranks = torch.arange(1, k + 1, dtype=torch.float64, device=part.tail.device)
        self.k = k
        self.discount = torch.nn.functional.pad(1 / (ranks + 1).log2(), (1, 0))
        self.reciprocal = torch.nn.functional.pad(1 / ranks, (1, 0))
        self.total_discount = self.discount.sum()
        self.most_hits = part.truth_size.clamp(max=k)
        self.ideal_gain = self.discount.cumsum(0)[self.most_hits]


def _candidate_counts(train: csr_array, masked: csr_array | None, rows: np.ndarray) -> np.ndarray:
    """For each item, how many of the users in `rows` could be shown it."""

    def pattern(matrix: csr_array) -> csr_array:
        ones = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
        return ones[rows][:, : train.shape[1]]

    hidden = pattern(train) if masked is None else pattern(train) + pattern(masked)
    return len(rows) - item_degrees(hidden)
