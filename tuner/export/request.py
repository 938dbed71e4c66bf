"""What a caller asks for, with its ids turned into indices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner.data.ids import look_up
from tuner.errors import InputError
from tuner.export.ids import as_ids, as_list, factorized
from tuner.export.lookup import IdTable
from tuner.export.masks import ItemFlags, ItemSets, counts, no_sets

if TYPE_CHECKING:
    from tuner.data.interactions import Interactions

_SKIPPED = {
    "history": "Unknown items of the histories are skipped",
    "only": "Unknown items of `only` cannot be listed",
    "exclude": "Unknown items of `exclude` are never listed anyway",
    "items": "Unknown items have no similar ones",
}


class ByRow(list[Any]):
    """Items or None for each user that is asked for, in order, so that an id may repeat."""

    @property
    def detailed(self) -> bool:
        """Whether any item is an event: a mapping with more than the item's id."""
        return any(isinstance(item, dict) for items in self for item in items or ())


class Details(NamedTuple):
    """Of each entry of the histories. NaN stands for a rating or a time that is not given."""

    ratings: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None


NO_DETAILS = Details()


class Request:
    """Users are known by their place in `users`. `rows` has each one's row in train, or -1."""

    def __init__(
        self, users: np.ndarray, rows: np.ndarray, columns: Mapping[str, int], table: IdTable
    ) -> None:
        self.users, self.rows, self._columns, self._table = users, rows, columns, table
        self.history = self.only = self.exclude = self.nothing = no_sets(len(users))
        self.details = NO_DETAILS
        self.barred = ItemFlags(len(columns))  # for every user
        self.notes: list[str] = []  # on reading the history
        self.unknown: dict[str, list[str]] = {}  # the distinct items that each argument had

    @property
    def from_history(self) -> np.ndarray:
        """Whether each user's history has an item that the model knows."""
        return counts(*self.history, True).astype(bool)

    @property
    def unknown_in_history(self) -> np.ndarray:
        return counts(*self.history, False)

    @property
    def most_barred(self) -> int:
        """The most items that `only` and `exclude` can take from one user."""
        if self.only is not self.nothing:
            return self.barred.items
        own = 0 if self.exclude is self.nothing else np.diff(self.exclude.indptr).max(initial=0)
        return self.barred.count + int(own)

    def cautions(self) -> Iterator[str]:
        if len(unknown := self.users[(self.rows < 0) & ~self.from_history]):
            yield (
                f"Unknown users get the popular list: {len(unknown):,} of {len(self.users):,}. "
                f"The first is {unknown[0][:40]!r}."
            )
        yield from self.notes
        yield from self.skipped()

    def skipped(self) -> Iterator[str]:
        for name, ids in self.unknown.items():
            yield f"{_SKIPPED[name]}: {len(ids):,}. The first is {ids[0][:40]!r}."

    def restrict(self, name: str, given: Any) -> None:
        """Apply `only` or `exclude`: ids for every user, or a mapping or a frame for some."""
        if given is None:
            return
        if type(given) is list or not (
            isinstance(given, Mapping | ByRow) or hasattr(given, "columns")
        ):
            self.barred.add(self.columns(name, as_list(given)), others=name == "only")
        else:
            setattr(self, name, self.sets(name, given))

    def sets(self, name: str, given: Any) -> ItemSets:
        if hasattr(given, "columns"):
            if not {"user", "item"} <= set(given.columns):
                raise InputError(
                    f"{name} has the columns {', '.join(map(str, given.columns))}, and a frame "
                    "needs user and item. For the same items for everyone, give one column."
                )
            return self._of_pairs(name, *factorized(given, "user"), *factorized(given, "item"))[0]
        lists = given if isinstance(given, ByRow) else list(given.values())
        row = np.arange(len(lists)) if lists is given else self._places_in(as_ids(given), name)
        if absent := [at for at, each in enumerate(lists) if each is None]:
            row[np.isin(row, absent)] = -1
        lists = [() if each is None else as_list(each) for each in lists]
        indptr = np.array([0, *accumulate(map(len, lists))])
        return ItemSets(indptr, self.columns(name, list(chain.from_iterable(lists))), row)

    def add_events(self, pairs: Interactions, by_row: bool = False) -> None:
        """`by_row`: the pairs' users are named by their places."""
        ids = pairs.user, pairs.users.tolist(), pairs.item, pairs.items.tolist()
        self.history, order = self._of_pairs("history", *ids)
        if by_row:
            self.history = self.history._replace(row=np.arange(len(self.users)))
        given = pairs.rating, pairs.time, pairs.weight
        self.details = Details(*(None if each is None else each[order] for each in given))

    def columns(self, name: str, ids: Sequence[Any]) -> np.ndarray:
        """Each item's column, or -1."""
        found = self._table.find(ids)
        if len(missed := (found < 0).nonzero()[0]):  # which may be numbers, or spelt otherwise
            texts = as_ids([ids[at] for at in missed.tolist()], name)
            found[missed] = again = look_up(texts, self._columns)
            if unknown := [text for text, at in zip(texts, again.tolist(), strict=True) if at < 0]:
                self.unknown[name] = list(dict.fromkeys([*self.unknown.get(name, ()), *unknown]))
        return found

    def _of_pairs(
        self, name: str, user: np.ndarray, users: list[str], item: np.ndarray, items: list[str]
    ) -> tuple[ItemSets, np.ndarray]:
        order = np.argsort(user, kind="stable")
        indptr = np.append(0, np.bincount(user, minlength=len(users)).cumsum())
        columns = self.columns(name, items)[item[order]]
        return ItemSets(indptr, columns, self._places_in(users, name)), order

    def _places_in(self, users: list[str], name: str) -> np.ndarray:
        index = dict(zip(users, range(len(users)), strict=True))
        if len(index) < len(users):
            twice = next(user for at, user in enumerate(users) if index[user] != at)
            raise InputError(f"{name} spells the user {twice!r} in two ways. Use one.")
        asked = self.users.tolist()
        return np.arange(len(users)) if asked == users else look_up(asked, index)
