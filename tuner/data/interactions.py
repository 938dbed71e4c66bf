"""Distinct user-item pairs, each with its rating, its first time and the weight of its events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tuner.data.ids import positions


class Events(NamedTuple):
    pair: np.ndarray  # an index into the pairs
    time: np.ndarray
    weight: np.ndarray

    def where(self, keep: np.ndarray) -> "Events":
        return Events(*(values[keep] for values in self))


@dataclass(frozen=True, eq=False)
class Interactions:
    """Pairs sorted by user, then item, as indices into the sorted ids `users` and `items`."""

    users: np.ndarray
    items: np.ndarray
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None  # NaN for a pair that has none
    time: np.ndarray | None = None  # of each pair's first event, and only for a temporal split
    weight: np.ndarray | None = None  # of its events but those in `later`; None counts as 1
    later: Events | None = None  # repeats, which count once they are known to precede a cut

    def __len__(self) -> int:
        return len(self.user)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    def where(self, keep: np.ndarray) -> "Interactions":
        """The pairs that the mask `keep` marks."""
        names, later = ("user", "item", "rating", "time", "weight"), self.later
        if later is not None:
            later = later.where(keep[later.pair])
            later = later._replace(pair=(np.cumsum(keep) - 1)[later.pair])
        kept = {name: x[keep] for name in names if (x := getattr(self, name)) is not None}
        return replace(self, later=later, **kept)

    def compact(self) -> "Interactions":
        """Without the ids that no pair has."""
        users, user = _in_use(self.users, self.user)
        items, item = _in_use(self.items, self.item)
        return replace(self, users=users, items=items, user=user, item=item)

    def before(self, cut: np.ndarray | float) -> "Interactions":
        """With the repeats before `cut`, one time or one for each user, added to the weights."""
        if (later := self.later) is None:
            return self
        assert self.time is not None
        known = later.time < np.broadcast_to(cut, len(self.users))[self.user[later.pair]]
        known |= later.time == self.time[later.pair]  # a cut for one user may part equal times
        added = np.bincount(later.pair[known], later.weight[known], len(self))
        return replace(self, weight=self.weights + added, later=later.where(~known))


def joined(sets: Sequence[Interactions]) -> Interactions:
    """The pairs of several files. A pair that is in two has the events of both.

    Its rating is that of the earlier time, or else of the earlier file.
    """

    def gathered(name: str, absent: float) -> np.ndarray | None:
        found = [(getattr(each, name), len(each)) for each in sets]
        if all(values is None for values, _ in found):
            return None
        return np.concatenate(
            [np.full(n, absent, np.float32) if x is None else x for x, n in found]
        )

    users, items = (
        np.unique(np.concatenate(x)) for x in zip(*((s.users, s.items) for s in sets), strict=True)
    )
    user = np.concatenate([positions(each.users, users)[each.user] for each in sets])
    item = np.concatenate([positions(each.items, items)[each.item] for each in sets])
    keys, rating, time = (
        pair_keys(user, item),
        gathered("rating", np.nan),
        gathered("time", -np.inf),
    )
    order = np.argsort(keys, kind="stable") if time is None else np.lexsort((time, keys))
    opens = np.diff(keys[order], prepend=-1) != 0
    pair, first = np.empty(len(keys), np.int64), order[opens]
    pair[order] = np.cumsum(opens) - 1
    weight, later = np.concatenate([each.weights for each in sets]), None
    if time is not None:
        repeated = np.ones(len(keys), bool)
        repeated[first] = False
        events = [Events(pair, time, weight).where(repeated)]
        for each, start in zip(sets, np.cumsum([0, *map(len, sets)]), strict=False):
            if each.later is not None:
                events.append(each.later._replace(pair=pair[start + each.later.pair]))
        later = Events(*map(np.concatenate, zip(*events, strict=True)))
        weight, time = weight * ~repeated, time[first]
    rating = None if rating is None else rating[first]
    weight = np.bincount(pair, weight)
    return Interactions(users, items, user[first], item[first], rating, time, weight, later)


def pair_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One integer for each pair."""
    return (rows.astype(np.int64) << 32) | columns


def _in_use(ids: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.bincount(codes, minlength=len(ids)) > 0
    return ids[used], (np.cumsum(used, dtype=np.int32) - 1)[codes]
