"""Files that refer to a split's users and items: groups, the tail, and users to serve.

Each reader appends what it passed over to `notes`, if it is given one.
"""

import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from tuner.data.columns import Schema
from tuner.data.ids import index_of, look_up, positions
from tuner.data.options import RULES, DataOptions
from tuner.data.reading import open_table
from tuner.data.split import Split
from tuner.data.table import MISSING, Table
from tuner.errors import InputError

_GROUPS = Schema(
    ("user", "group"), (), "A groups file has the columns user, group.", any_names=True
)
_ITEM_GROUPS = Schema(
    ("item", "group"), (), "An item groups file has the columns item, group.", any_names=True
)
_TAIL = Schema(("item",), (), "A tail file has one item id a line.")
_USERS = Schema(("user",), (), "A file of users has one id a line.")


def read_groups(
    path: str | Path,
    split: Split,
    notes: list[str] | None = None,
    names: list[str] | None = None,
    rules: int = RULES,
    role: str = "user",
) -> np.ndarray:
    """Each user's or item's group, numbered from 0 in the order of the labels; -1 for none.

    `names`, if given, is filled with the label of each group.
    """
    schema, known = (
        (_GROUPS, split.users)
        if role == "user"
        else (_ITEM_GROUPS, split.items[: split.train.shape[1]])
    )
    with open_table(Path(path), schema, DataOptions(rules=rules)) as table:
        table.drop(f'lower("group") in {MISSING}', "without a group")
        table.refuse(
            f'n > (select min(n) from rows r where r."{role}" = rows."{role}" '
            'and r."group" != rows."group")',
            role,
            f"the {role} {{}} is already in another group. Give each {role} one.",
        )
        member = match(table, role, known, notes, rules)
        labels, label = table.ids("group")
    keys = np.array([unicodedata.normalize("NFKC", text).casefold() for text in labels])
    with suppress(ValueError):
        keys = keys.astype(float)  # so that 10 follows 9, and 1.0 is 1
    label = label[member >= 0]
    # Of one group's spellings the first in text order names it, whatever the order of the rows.
    used = np.unique(label)
    distinct, first = np.unique(keys[used], return_index=True)
    spelled = labels[used[first]].tolist()
    if names is not None:
        names[:] = spelled
    groups = np.full(len(known), -1, np.int64)
    groups[member[member >= 0]] = np.searchsorted(distinct, keys[label])
    sizes = zip(spelled[:12], np.bincount(groups[groups >= 0]), strict=False)
    note(notes, path, len(first), f"groups: {', '.join(f'{name} ({n:,})' for name, n in sizes)}")
    note(notes, path, (groups < 0).sum(), f"{role}s have no group")
    return groups


def read_tail(
    path: str | Path, split: Split, notes: list[str] | None = None, rules: int = RULES
) -> np.ndarray:
    """1 for each catalogue item that the file lists, else 0."""
    tail = np.zeros(split.train.shape[1])
    catalogue = split.items[: len(tail)]
    known = set(catalogue) if rules > 1 else ()
    with open_table(Path(path), _TAIL, DataOptions(rules=rules), known) as table:
        item = match(table, "item", catalogue, notes, rules)
    tail[item[item >= 0]] = 1
    return tail


def read_users(path: Path, known: np.ndarray) -> np.ndarray:
    """The distinct ids, in the file's order."""
    with open_table(path, _USERS, known=set(known)) as table:
        ids, codes = table.ids("user")
    return ids[codes[np.sort(np.unique(codes, return_index=True)[1])]]


def match(
    table: Table, role: str, known: np.ndarray, notes: list[str] | None, rules: int = RULES
) -> np.ndarray:
    """Each row's index into `known`, or -1."""
    table.refuse(f"\"{role}\" = ''", role, f"the {role} is missing. Correct or remove the row.")
    ids, codes = table.ids(role)
    found = look_up(ids, index_of(known)) if rules > 1 else positions(ids, known)
    if not (found >= 0).any():
        example = f"it has {ids[0][:40]!r}" if len(ids) else "it has none"
        raise InputError(
            f"No {role} in {table.path} is in the train data: {example}, and train has "
            f"{known[0]!r}. Check --data and the order of the columns; ids are compared as text."
        )
    if (unknown := np.flatnonzero(found < 0)).size:
        note(
            notes,
            table.path,
            unknown.size,
            f"{role}s, such as {ids[unknown[0]][:40]!r}, are not in train",
        )
    return found[codes]


def note(notes: list[str] | None, path: str | Path, count: int | np.integer, what: str) -> None:
    if notes is not None and count:
        notes.append(f"{path}: {count:,} {what}.")
