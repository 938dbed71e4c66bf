"""How lists spread their slots over the catalogue, and between its head and tail."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_metrics.base import metric
from tuner_metrics.fairness import mean_gap

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_metrics.lists import Lists


@metric(maximise=True, exposure=True)
def gini(lists: Lists) -> Tensor:
    """One minus the Gini index of item exposure: 1 when all items are listed equally often."""
    # Two items' counts differ by one for each threshold between them, so no sort is needed.
    n = lists.part.n_items
    below = lists.histogram.cumsum(1)
    differences = (below * (n - below)).sum(1)
    return 1 - differences / (max(n - 1, 1) * lists.slots)


@metric(maximise=True, exposure=True)
def entropy(lists: Lists) -> Tensor:
    """Shannon entropy, in bits, of the items' shares of all slots."""
    return lists.slots.log2() - lists.histogram @ lists.part.count_log_count / lists.slots


@metric(maximise=True, exposure=True)
def coverage(lists: Lists) -> Tensor:
    """Number of distinct items listed."""
    return lists.part.n_items - lists.histogram[:, 0]


@metric(maximise=True, exposure=True, by_provider=True)
def provider_gini(lists: Lists) -> Tensor:
    """As gini, over item groups, with each group's exposure taken per item."""
    exposures = lists.provider_counts / lists.part.provider_size
    return (1 - mean_gap(exposures) / (2 * exposures.mean(1))).nan_to_num(0.0)


@metric(maximise=True, exposure=True, by_provider=True)
def provider_coverage(lists: Lists) -> Tensor:
    """Number of item groups with an item that is listed."""
    return lists.provider_counts.sign().sum(1)


@metric(maximise=True, exposure=True)
def aplt(lists: Lists) -> Tensor:
    """Share of a list that is in the long tail."""
    return lists.mean(lists.user_tail / lists.length)


@metric(maximise=True, exposure=True)
def aclt(lists: Lists) -> Tensor:
    """Number of long-tail items in a list."""
    return lists.mean(lists.user_tail)


@metric(maximise=False, exposure=True)
def arp(lists: Lists) -> Tensor:
    """Mean number of train users of a list's items."""
    return lists.mean(lists.list_sum(lists.part.degree) / lists.length)


@metric(maximise=False)
def popreo(lists: Lists) -> Tensor:
    """Relative gap between head and tail in the chance that a held-out item is listed."""
    return _relative_gap(lists.hit @ lists.part.pair_sides / lists.part.held_out_sides)


@metric(maximise=False, exposure=True)
def poprsp(lists: Lists) -> Tensor:
    """Relative gap between head and tail in the chance that a candidate item is listed."""
    return _relative_gap(lists.counts.double() @ lists.part.sides / lists.part.candidate_sides)


def _relative_gap(rates: Tensor) -> Tensor:
    """There is no gap when both rates are zero, or when one side has no items to rate."""
    head, tail = rates.unbind(1)
    return ((head - tail).abs() / (head + tail)).nan_to_num(0.0)
