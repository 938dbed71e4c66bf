"""Layouts that would pass for rows of user and item. Each is named and refused."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from itertools import pairwise
from pathlib import Path

from tuner.errors import InputError

Rows = Sequence[Sequence[str]]

_AS_ROWS = "Rewrite it with one interaction on each row: user, item and any rating or time."
_STARS = re.compile(r"[0-4]([.,][05])?|5([.,]0)?")
_SMALL = re.compile(r"-?(\d|10)([.,]\d+)?|true|false", re.IGNORECASE)
_NUMERIC = re.compile(r"-?[\d.,]+")
_EMPTY_CELLS = {"", "NA", "NaN", "nan", "None"}
_FEW_USERS = 10  # fewer may well be an example with items 1 to 5
_CELLS_SEEN = 2000


def refuse_blocks(path: Path, rows: Rows) -> None:
    """As in the Netflix Prize's files."""
    filled = [[cell for cell in cells if cell] for cells in rows[:5] if any(cells)]
    for cells, below in pairwise(filled):
        if len(cells) == 1 and re.fullmatch(r"\d+:", cells[0]) and not below[0].endswith(":"):
            raise InputError(
                f"{path} is in blocks, as the Netflix Prize's files are: the line {cells[0]!r} "
                f"gives the id for the rows below it. tuner does not read this layout. {_AS_ROWS}"
            )


def refuse_counted_lists(path: Path, rows: Rows) -> None:
    """As in CiteULike's users.dat. A count repeats, which a user's id would not."""
    lists = [[cell for cell in cells if cell] for cells in rows if any(cells)]
    counts = {cells[0] for cells in lists}
    if 1 < len(counts) < len(lists) and all(x[0] == str(len(x) - 1) for x in lists):
        raise InputError(
            f"{path} has lists that start with their number of items ({lists[0][0]!r}), and no "
            "user ids. tuner does not read this layout. Replace each count with the line's number."
        )


def refuse_baskets(path: Path, rows: Rows) -> None:
    """Lists whose first fields are the names of items. In a graph of users none would repeat."""
    firsts = [cells[0] for cells in rows]
    items = {cell for cells in rows for cell in cells[1:] if cell and not _NUMERIC.fullmatch(cell)}
    if len(set(firsts)) < len(firsts) < 2 * len(named := [x for x in firsts if x in items]):
        raise InputError(
            f"{path} has baskets with no user: {named[0]!r} starts a line and is an item too. "
            "tuner does not read this layout. Start each line with its user, or with its number."
        )


def refuse_unmarked_lists(path: Path, rows: Rows) -> None:
    """Lists show in rows of many lengths, or in items' names that recur in later columns."""
    lengths = Counter(sum(map(bool, cells)) for cells in rows)
    gapless = all(all(cells[: sum(map(bool, cells))]) for cells in rows)
    uneven = gapless and len(lengths) > 2 and 4 * max(lengths.values()) < 3 * len(rows)
    later = [cell for cells in rows for cell in cells[2:] if cell]
    items = {cells[1] for cells in rows if len(cells) > 1 and not _NUMERIC.fullmatch(cells[1])}
    recurring = 2 * sum(cell in items for cell in later) > len(later)
    if recurring or (uneven and max(lengths) > 4):
        raise InputError(
            f"{path} seems to list several items on a line, as in "
            f"{', '.join(filter(None, max(rows[:9], key=len)[:5]))!r}. If each line starts with "
            "its user, pass --layout lists; baskets that have no user need the line's number in "
            "front. If a line is one interaction, pass --layout rows."
        )


def refuse_matrix(path: Path, rows: Rows) -> None:
    """Only for a table whose columns could not be told apart, so this decides just the message."""
    if not rows or len({len(cells) for cells in rows}) > 1 or len(rows[0]) < 4:
        return
    body = [cells[1:_CELLS_SEEN] for cells in rows[len(rows) > 1 : 50]]
    cells = [cell for row in body for cell in row]
    small = all(cell in _EMPTY_CELLS or _SMALL.fullmatch(cell) for cell in cells)
    counts = all(cell in _EMPTY_CELLS or _NUMERIC.fullmatch(cell) for cell in cells)
    sparse = 2 * sum(cell in _EMPTY_CELLS or cell in ("0", "0.0") for cell in cells) > len(cells)
    repeating = 2 * sum(len(set(row)) < len(row) for row in body) > len(body)
    if repeating and (small or (counts and sparse)):
        raise InputError(
            f"{path} looks like a matrix of users by items, with {len(rows[0]):,} columns. tuner "
            f"does not read this layout. {_AS_ROWS} In pandas, frame.stack() does that; leave out "
            "the empty cells and any zeros that mean no interaction."
        )


def are_stars(users: Sized, items: Iterable[str]) -> bool:
    """Whether the items are a few small numbers, as ratings in the wrong column would be."""
    return len(users) >= _FEW_USERS and all(_STARS.fullmatch(item) for item in items)
