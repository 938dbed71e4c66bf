"""The intermediates that ranking metrics share, each computed when first needed."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from tuner_metrics.base import BAND, GROUP, MOST_GROUPS
from tuner_metrics.part import Cutoff, Part

# Elements in the largest intermediate, which on the CPU then stays in the cache.
PASS_ELEMENTS = {"cpu": 1 << 19, "cuda": 1 << 27}


class Lists:
    """S sets of top-k lists. Every result has S as its first axis.

    Hits are rare, so they are held per held-out pair and not per slot. No shape depends on the
    values, so nothing here waits for the device.
    """

    def __init__(self, part: Part, cutoff: Cutoff, items: Tensor, scores: Tensor) -> None:
        self.part, self.cutoff, self.k = part, cutoff, cutoff.k
        self.sets, self._all_scores = len(items), scores
        self._top = self._evaluated(items)

    @classmethod
    def sharing(cls, lists: "Lists") -> Self:
        """The same lists with what is known of their users, to be averaged in another way."""
        view = cls.__new__(cls)
        vars(view).update(vars(lists))
        vars(view).pop("group_ndcg", None)
        return view

    @cached_property
    def items(self) -> Tensor:
        """[S, users, k], with -1 in empty slots."""
        return self._top.long()

    def _evaluated(self, lists: Tensor) -> Tensor:
        top = lists[:, :, : self.k]
        return top if self.part.rows is None else top.index_select(1, self.part.rows)

    # Per pair: [S, pairs]

    @cached_property
    def rank(self) -> Tensor:
        """Where the pair's item is in its user's list, from 1; 0 if it is not."""
        entries, part = self._entries, self.part
        places = torch.arange(1, entries.shape[2] + 1, dtype=torch.float32, device=entries.device)
        step, ranks = max(1, PASS_ELEMENTS[entries.device.type] // len(places)), []
        for users, items in zip(
            part.pair_user.split(step), part.pair_entry.split(step), strict=True
        ):
            found = entries.index_select(1, users).eq_(items[:, None])
            ranks.append(found.float() @ places)
        return torch.cat(ranks, 1).long()

    @cached_property
    def hit(self) -> Tensor:
        return self.rank.sign().double()

    @cached_property
    def gain(self) -> Tensor:
        return _look_up(self.cutoff.discount, self.rank)

    @cached_property
    def reciprocal_rank(self) -> Tensor:
        return _look_up(self.cutoff.reciprocal, self.rank)

    @cached_property
    def hits_so_far(self) -> Tensor:
        """For a hit, how many hits its list holds down to it."""
        sets, users, width = self._top.shape
        place = self.part.pair_user * (width + 1) + self.rank
        marks = self._top.new_zeros((sets, users * (width + 1)), dtype=torch.int32)
        marks.scatter_(1, place, self.hit.int()).view(sets, users, -1).cumsum_(2)
        return marks.gather(1, place)

    def discounted_mean(self, pair_weights: Tensor) -> Tensor:
        return self.mean(self.per_user(self.gain * pair_weights)) / self.cutoff.total_discount

    # Per user: [S, users]

    def per_user(self, pair_values: Tensor) -> Tensor:
        return sum_by(self.part.pair_user, pair_values, self.part.n_users)

    def mean(self, user_values: Tensor) -> Tensor:
        """Over the users whose value is not NaN. A metric that ends in this gets an interval."""
        return user_values.nanmean(1)

    @cached_property
    def user_hits(self) -> Tensor:
        return self.per_user(self.hit)

    @cached_property
    def user_ndcg(self) -> Tensor:
        return self.per_user(self.gain) / self.cutoff.ideal_gain

    @cached_property
    def user_reciprocal_rank(self) -> Tensor:
        values = self.reciprocal_rank
        best = values.new_zeros(self._top.shape[:2])
        return best.scatter_reduce_(1, self.part.pair_user.expand_as(values), values, "amax")

    @cached_property
    def _entries(self) -> Tensor:
        """Item + 1 for each slot, so 0 where it is empty."""
        return self._top.to(torch.int32, copy=True).add_(1)

    def list_sum(self, entry_values: Tensor) -> Tensor:
        step = max(1, PASS_ELEMENTS[self._top.device.type] // self._top.shape[2])
        return torch.cat(
            [_look_up(entry_values, each).sum(2) for each in self._entries.split(step, 1)], 1
        )

    @cached_property
    def length(self) -> Tensor:
        return self._entries.sign().sum(2, dtype=torch.int32).double()

    @cached_property
    def user_tail(self) -> Tensor:
        return self.list_sum(self.part.tail)

    @cached_property
    def centred_scores(self) -> Tensor:
        """[S, users, k]: scores less the mean of all listed scores; zero in empty slots."""
        empty = self._top < 0
        scores = self._evaluated(self._all_scores).to(torch.float64, copy=True)
        mean = scores.masked_fill_(empty, 0).sum((1, 2)) / self.slots
        return scores.sub_(mean[:, None, None]).masked_fill_(empty, 0)

    # Per group: [S, groups]

    def per_group(self, user_values: Tensor) -> Tensor:
        return sum_by(self.part.group, user_values, self.part.n_groups + 1)[:, :-1]

    @cached_property
    def group_ndcg(self) -> Tensor:
        return self.per_group(self.user_ndcg) / self.part.group_size

    # Over the catalogue

    @cached_property
    def slots(self) -> Tensor:
        """[S]: how many slots are filled."""
        return self.length.sum(1)

    @cached_property
    def counts(self) -> Tensor:
        """[S, items]: how many lists hold each item."""
        return _count(self._entries.flatten(1).long(), self.part.n_items + 1)[:, 1:]

    @cached_property
    def histogram(self) -> Tensor:
        """[S, users + 1]: how many items are in 0, 1, 2... lists."""
        return _count(self.counts, self.part.n_users + 1).double()

    @cached_property
    def provider_counts(self) -> Tensor:
        """[S, item groups]: how many slots each group's items hold."""
        return sum_by(self.part.provider, self.counts.double(), self.part.n_providers + 1)[:, :-1]

    def details(self) -> dict[str, Tensor]:
        """Each group's nDCG, and each popularity band's share of the slots."""
        bands = self.counts.double() @ self.part.bands / self.slots[:, None]
        found = {f"{BAND}{band}": shares for band, shares in enumerate(bands.T, 1)}
        if 1 < self.part.n_groups <= MOST_GROUPS:
            by_group = zip(self.part.group_labels, self.group_ndcg.T, strict=True)
            found |= {f"{GROUP}{label + 1}": values for label, values in by_group}
        return found


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(index.shape)


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(len(values), size).scatter_add_(1, index.expand_as(values), values)


def _count(index: Tensor, size: int) -> Tensor:
    """`bincount` for each row, without its wait for the largest index."""
    return sum_by(index, index.new_ones(()).expand_as(index), size)
