"""Files that refer to a split's users and items: groups, the tail, and recommendation lists.

Each reader appends what it passed over to `notes`, if it is given one.
"""

import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from tuner.data.columns import Schema
from tuner.data.reading import open_table
from tuner.data.split import Split
from tuner.data.splitting import is_among, pair_keys, positions
from tuner.data.table import MISSING, Table
from tuner.errors import InputError

_GROUPS = Schema(
    ("user", "group"), (), "A groups file has the columns user, group.", any_names=True
)
_TAIL = Schema(("item",), (), "A tail file has one item id a line.")
_RECS = Schema(("user", "item", "score"), (), "A file of lists has the columns user, item, score.")


def read_groups(
    path: str | Path, split: Split, notes: list[str] | None = None, names: list[str] | None = None
) -> np.ndarray:
    """Each user's group, numbered from 0 in the order of the labels; -1 for a user with none.

    `names`, if given, is filled with the label of each group.
    """
    with open_table(Path(path), _GROUPS) as table:
        table.drop(f'lower("group") in {MISSING}', "without a group")
        table.refuse(
            'n > (select min(n) from rows r where r."user" = rows."user" '
            'and r."group" != rows."group")',
            "user",
            "the user {} is already in another group. Give each user one.",
        )
        user = _match(table, "user", split.users, notes)
        labels, label = table.ids("group")
    keys = np.array([unicodedata.normalize("NFKC", text).casefold() for text in labels])
    with suppress(ValueError):
        keys = keys.astype(float)  # so that 10 follows 9, and 1.0 is 1
    label = label[user >= 0]
    # Of one group's spellings the first in text order names it, whatever the order of the rows.
    used = np.unique(label)
    distinct, first = np.unique(keys[used], return_index=True)
    spelled = labels[used[first]].tolist()
    if names is not None:
        names[:] = spelled
    groups = np.full(len(split.users), -1, np.int64)
    groups[user[user >= 0]] = np.searchsorted(distinct, keys[label])
    sizes = zip(spelled[:12], np.bincount(groups[groups >= 0]), strict=False)
    _note(notes, path, len(first), f"groups: {', '.join(f'{name} ({n:,})' for name, n in sizes)}")
    _note(notes, path, (groups < 0).sum(), "users have no group")
    return groups


def read_tail(path: str | Path, split: Split, notes: list[str] | None = None) -> np.ndarray:
    """1 for each catalogue item that the file lists, else 0."""
    tail = np.zeros(split.train.shape[1])
    with open_table(Path(path), _TAIL) as table:
        item = _match(table, "item", split.items[: len(tail)], notes)
    tail[item[item >= 0]] = 1
    return tail


def read_recs(
    path: str | Path, split: Split, k: int, notes: list[str] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's first `k` rows as catalogue indices and scores.

    An item outside the catalogue keeps its rank as -1, a miss. Empty slots are -1 with score 0.
    """
    with open_table(Path(path), _RECS) as table:
        user = _match(table, "user", split.users, notes)
        item = _match(table, "item", split.items[: split.train.shape[1]], notes)
        score = table.numbers("score", limit=float(np.finfo(np.float64).max))
        table.refuse(
            'n in (select max(n) from rows group by "user", item having count(*) > 1)',
            "item",
            "the item {} is already in this user's list. List each item once for a user.",
        )
    rows = np.flatnonzero(user >= 0)
    rows = rows[np.argsort(user[rows], kind="stable")]
    lengths = np.bincount(user[rows], minlength=len(split.users))
    rank = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[user[rows]]
    rows, rank = rows[rank < k], rank[rank < k]
    items = np.full((len(split.users), k), -1, np.int64)
    scores = np.zeros(items.shape)
    items[user[rows], rank], scores[user[rows], rank] = item[rows], score[rows]
    listed = rows[item[rows] >= 0]
    seen = is_among(pair_keys(user[listed], item[listed]), pair_keys(*split.train.tocoo().coords))
    _note(notes, path, seen.sum(), "listed items are in their user's train data, and so are misses")
    _note(notes, path, (lengths == 0).sum(), "users have no list")
    _note(notes, path, ((lengths > 0) & (lengths < k)).sum(), f"lists are shorter than {k}")
    return items, scores


def _match(table: Table, role: str, known: np.ndarray, notes: list[str] | None) -> np.ndarray:
    """Each row's index into `known`, or -1."""
    table.refuse(f"\"{role}\" = ''", role, f"the {role} is missing. Correct or remove the row.")
    ids, codes = table.ids(role)
    found = positions(ids, known)
    if not (found >= 0).any():
        example = f"it has {ids[0][:40]!r}" if len(ids) else "it has none"
        raise InputError(
            f"No {role} in {table.path} is in the train data: {example}, and train has "
            f"{known[0]!r}. Check --data and the order of the columns; ids are compared as text."
        )
    if (unknown := np.flatnonzero(found < 0)).size:
        _note(
            notes,
            table.path,
            unknown.size,
            f"{role}s, such as {ids[unknown[0]][:40]!r}, are not in train",
        )
    return found[codes]


def _note(notes: list[str] | None, path: str | Path, count: int | np.integer, what: str) -> None:
    if notes is not None and count:
        notes.append(f"{path}: {count:,} {what}.")
