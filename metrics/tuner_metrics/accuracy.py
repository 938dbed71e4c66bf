"""How well lists find the held-out items. Each metric is a mean over the evaluated users."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_metrics.base import metric

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_metrics.lists import Lists


@metric(maximise=True, accuracy=True)
def ndcg(lists: Lists) -> Tensor:
    """Discounted gain of the hits, over the most that the user's held-out items allow."""
    return lists.mean(lists.user_ndcg)


@metric(maximise=True, accuracy=True)
def recall(lists: Lists) -> Tensor:
    """Share of a user's held-out items that are listed."""
    return lists.mean(lists.user_hits / lists.part.truth_size)


@metric(maximise=True, accuracy=True)
def precision(lists: Lists) -> Tensor:
    """Share of the k slots that hold a hit."""
    return lists.mean(lists.user_hits) / lists.k


@metric(maximise=True, accuracy=True)
def hr(lists: Lists) -> Tensor:
    """Share of users with at least one hit."""
    return lists.mean(lists.user_hits.sign())


@metric(maximise=True, accuracy=True)
def mrr(lists: Lists) -> Tensor:
    """One over the rank of the first hit."""
    return lists.mean(lists.user_reciprocal_rank)


@metric(maximise=True, accuracy=True)
def map_(lists: Lists) -> Tensor:
    """Precision summed at the hits, over the most hits possible."""
    precisions = lists.per_user(lists.hits_so_far * lists.reciprocal_rank)
    return lists.mean(precisions / lists.cutoff.most_hits)


@metric(maximise=True, accuracy=True)
def efd(lists: Lists) -> Tensor:
    """Expected free discovery: discounted hits, weighted by -log2 of their share of train."""
    return lists.discounted_mean(lists.part.pair_surprise)


@metric(maximise=True, accuracy=True)
def epc(lists: Lists) -> Tensor:
    """Expected popularity complement: discounted hits, weighted by the share of users without."""
    return lists.discounted_mean(lists.part.pair_rarity)
