"""Any system's recommendation lists, read for evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tuner.data.columns import Schema
from tuner.data.interactions import pair_keys
from tuner.data.reading import open_table
from tuner.data.side_files import match, note
from tuner.data.split import Split
from tuner.data.splitting import is_among
from tuner.data.table import Table
from tuner.errors import InputError

_RECS = Schema(
    ("user", "item"),
    ("score",),
    "A file of lists has the columns user and item, and may have score and rank.",
    by_name=("rank",),
)
_LARGEST = float(np.finfo(np.float64).max)


class Recs(NamedTuple):
    """[users, length] catalogue indices. -1 is an empty slot, or an item outside the catalogue."""

    items: np.ndarray
    scores: np.ndarray | None


def read_recs(
    path: str | Path,
    split: Split,
    k: int,
    notes: list[str] | None = None,
    *,
    length: int = 0,
    masked: Sequence[csr_array] = (),
    order: Literal["rows", "score"] | None = None,
) -> Recs:
    """Each user's first `length` items, by default `k`, once those in `masked` are taken out.

    Without `order`, a rank column decides, or else the rows, whose first `k` scores must agree.
    """
    catalogue, length = split.items[: split.train.shape[1]], length or k
    with open_table(Path(path), _RECS) as table:
        if not {"-1", "-1.0"} & set(catalogue):
            table.drop("item in ('-1', '-1.0')", "padding")
        user, item = (
            match(table, "user", split.users, notes),
            match(table, "item", catalogue, notes),
        )
        score = table.numbers("score", _LARGEST) if "score" in table.columns else None
        table.refuse(
            'n in (select max(n) from rows group by "user", item having count(*) > 1)',
            "item",
            "the item {} is already in this user's list. List each item once for a user.",
        )
        rows = _in_rank_order(table, user, score, k, order)
    hidden, listed = np.zeros(len(user), bool), rows[item[rows] >= 0]
    for matrix in masked:
        keys = pair_keys(user[listed], item[listed])
        hidden[listed] |= is_among(keys, pair_keys(*matrix.tocoo().coords))
    rows = rows[~hidden[rows]]
    rank, lengths = _places(user[rows]), np.bincount(user[rows], minlength=len(split.users))
    rows, rank = rows[rank < length], rank[rank < length]
    items, scores = np.full((len(lengths), length), -1, np.int64), np.zeros((len(lengths), length))
    items[user[rows], rank] = item[rows]
    if score is not None:
        scores[user[rows], rank] = score[rows]
    why = "listed items are masked in this evaluation, as their user has them; later ones move up"
    note(notes, path, hidden.sum(), why)
    note(notes, path, (lengths == 0).sum(), "users have no list")
    short = (lengths > 0) & (lengths < length)
    note(notes, path, short.sum(), f"lists are shorter than {length}")
    return Recs(items, None if score is None else scores)


def _in_rank_order(
    table: Table, user: np.ndarray, score: np.ndarray | None, k: int, order: str | None
) -> np.ndarray:
    """The rows of known users, user by user and best first."""
    key, by_rank = np.zeros(len(user)), order is None and "rank" in table.columns
    if by_rank:
        key = table.numbers("rank")
    elif order == "score":
        if score is None:
            raise InputError(
                f"--order score: {table.path} has no score column. Leave the flag out."
            )
        key = -score
    rows = np.lexsort((key, user))
    rows = rows[user[rows] >= 0]
    if score is not None and order is None and not by_rank:
        place = _places(user[rows])[1:]
        if (rising := (np.diff(score[rows]) > 0) & (place > 0) & (place < k)).any():
            table.refuse_row(
                int(rows[1:][rising].min()),
                "score",
                "the score {} is higher than the one before it in this user's list. Pass --order "
                "score to rank by score, or --order rows if the rows are in rank order.",
            )
    return rows


def _places(users: np.ndarray) -> np.ndarray:
    """Each row's place in its user's list, for rows sorted by user."""
    return np.arange(len(users)) - np.searchsorted(users, users)
