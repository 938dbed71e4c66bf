"""Which column plays which role: by name, by position, or as `--columns` says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.data.contents import guess_roles
from tuner.data.layouts import refuse_matrix
from tuner.data.options import RULES
from tuner.errors import InputError

_USERS = "user customer reviewer visitor member client account shopper buyer player"
_ITEMS = "item product movie film artist book game track song business article venue anime recipe"


def _spelled(stems: str, suffixes: str) -> str:
    return " ".join(stem + suffix for stem in stems.split() for suffix in suffixes.split())


# Best names first, so `item_id` wins over `title`. Two names of one rank need --columns.
# Play counts and weights are left out: they are not ratings unless the user says so.
_ALIASES = {
    "user": [
        _spelled("user", "id idx"),
        _spelled(_USERS, "id idx no") + " uid ussid",
        _USERS,
        _spelled(_USERS, "name"),
    ],
    "item": [
        "parentasin " + _spelled("item", "id idx"),
        _spelled(_ITEMS, "id idx no") + " iid asin isbn sku stockcode",
        _ITEMS,
        _spelled(_ITEMS, "name title"),
        "title",
    ],
    "rating": [
        "rating ratings " + _spelled(_ITEMS + " user star", "rating"),
        "overall stars",
        "score",
    ],
    "time": [
        "timestamp unixreviewtime unixtime ts",
        "datetime createdat ratedat eventtime",
        "date reviewtime reviewdate ratingdate orderdate purchasedate",
        "time",
    ],
    # Whether a row is an interaction at all. Logs often have several, so each has its own rank.
    "label": ["label", "clicked", "isclick", "isclicked", "click", "liked", "islike", "like"],
    # Read to find returns and dislikes.
    "quantity": ["quantity", "qty", "lineitemquantity", "itemquantity", "orderquantity", "units"],
    "event": [
        *("event", "eventtype", "eventname", "action", "actiontype", "interactiontype"),
        *("behavior", "behaviour", "behaviortype", "transactiontype", "feedback", "type"),
    ],
    "weight": ["eventweight"],  # as `data --out` writes it
    "rank": ["rank", "position"],
    "group": ["group groupid usergroup quantile quartile segment"],
    "score": ["score", "prediction predictedrating relevance rating"],
}
_RANKS = {
    role: {name: rank for rank, names in enumerate(tiers) for name in names.split()}
    for role, tiers in _ALIASES.items()
}
# Since rules 2, where no name above fits. A play_time or a release_date is no event's time.
_EVENTS = (
    "event invoice order purchase transaction sale click action interaction created rating log"
)
_MORE_TIMES = [
    _spelled(_EVENTS + " view visit play review", "timestamp datetime ts"),
    _spelled("purchased ordered clicked viewed played watched occurred visited", "at"),
    _spelled(_EVENTS, "time"),
    _spelled(_EVENTS + " view visit play", "date") + " tdat",
]


@dataclass(frozen=True)
class Schema:
    """The roles that one kind of file has, in their order when there is no header."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    advice: str
    any_names: bool = False  # whether order settles the columns of a header with unknown names
    by_name: tuple[str, ...] = ()  # optional roles that only a header or --columns can give

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    def roles_named(self, cells: Sequence[str]) -> set[str]:
        keys = {_key(cell) for cell in cells if not cell.isdigit()}
        return {role for role in self.roles if not keys.isdisjoint(_RANKS[role])}


INTERACTIONS = Schema(
    ("user", "item"),
    ("rating", "time"),
    "Name the columns with --columns user=NAME,item=NAME, or give their order, as in "
    "--columns user,item,rating,time (_ skips one).",
    by_name=("label", "quantity", "event", "weight"),
)


def is_plainly_header(name: str) -> bool:
    """Unlike `Game` or `Member`, which may be ids too."""
    return bool(re.fullmatch(r"user|item|.+(id|idx)", _key(name)))


def _key(name: str) -> str:
    """Ignore case, punctuation and RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def parse_columns(flag: str | None) -> dict[str, str | int | None]:
    """Role to column name or index; None for a role that the file does not have."""
    if flag is None:
        return {}
    entries = [entry.strip() for entry in flag.split(",")]
    chosen: dict[str, str | int | None] = {}
    positional = "=" not in flag
    for index, entry in enumerate(entries):
        if positional and entry in ("_", ""):
            continue
        word, _, name = (part.strip() for part in entry.partition("="))
        role = min(INTERACTIONS.roles_named([word]), default=None)
        role = word.lower() if word.lower() in INTERACTIONS.by_name else role
        if role is None or role in chosen or not (positional or "=" in entry):
            raise InputError(
                f"--columns {flag!r}: cannot use {entry!r}; the roles are user, item, rating, "
                f"time, label, quantity, event and weight, each at most once. {INTERACTIONS.advice}"
            )
        if positional:
            chosen[role] = index
        else:
            chosen[role] = int(name) - 1 if name.isdecimal() else name or None
    absent = dict.fromkeys(INTERACTIONS.roles + INTERACTIONS.by_name)
    return absent | chosen if positional else chosen


def assign_roles(
    path: Path,
    schema: Schema,
    chosen: dict[str, str | int | None],
    header: Sequence[str] | None,
    sample: Sequence[Sequence[str]],
    width: int,
    rules: int = RULES,
) -> dict[str, int]:
    """The column index of each role that the file has."""
    found = {
        role: _locate(path, column, header, width)
        for role, column in chosen.items()
        if column is not None
    }
    if len(set(found.values())) < len(found):
        raise InputError(f"--columns gives one column of {path} two roles. Give each its own.")
    open_roles = [role for role in schema.roles + schema.by_name if role not in chosen]
    if header is not None:
        for role in open_roles:
            found |= _by_alias(path, schema, role, header, set(found.values()))
        if rules > 1 and "time" in open_roles and "time" not in found:
            found |= _by_event_name(header, set(found.values()))
        if schema.any_names and len(header) == len(schema.roles):
            free = [index for index in range(width) if index not in found.values()]
            found |= dict(zip([r for r in schema.roles if r not in found], free, strict=True))
    elif not found:
        if schema is INTERACTIONS and width >= 2:
            guessed = guess_roles(path, sample, width, schema.advice)
        elif not any(any(row[len(schema.roles) :]) for row in sample[:1]):
            guessed = {role: index for index, role in enumerate(schema.roles[:width])}
        else:
            raise InputError(f"{path} has {width} columns and no header. {schema.advice}")
        found = {role: index for role, index in guessed.items() if role in open_roles}
    for role in schema.required:
        if role not in found:
            refuse_matrix(path, sample)
            has = f"its header is {_listed(header)}" if header else f"it has {width} column(s)"
            raise InputError(f"Found no {role} column in {path}: {has}. {schema.advice}")
    return {role: found[role] for role in schema.roles + schema.by_name if role in found}


def locate_named(
    path: Path,
    named: dict[str, str],
    roles: dict[str, int],
    header: Sequence[str] | None,
    width: int,
) -> dict[str, int]:
    """The index of each column that a flag names: by its header, else by its role or number."""
    keys, found = {_key(name) for name in header or ()}, {}
    for name, flag in named.items():
        if _key(name) not in keys and name.lower() in roles:
            found[name] = roles[name.lower()]
        else:
            column = int(name) - 1 if name.isdecimal() and name not in keys else name
            found[name] = _locate(path, column, header, width, flag)
    return found


def _by_event_name(header: Sequence[str], taken: set[int]) -> dict[str, int]:
    keys = {index: _key(name) for index, name in enumerate(header) if index not in taken}
    for names in map(str.split, _MORE_TIMES):
        if found := [index for index, key in keys.items() if key in names]:
            return {"time": found[0]} if len(found) == 1 else {}
    return {}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20])


def _locate(
    path: Path, column: str | int, header: Sequence[str] | None, width: int, flag: str = "--columns"
) -> int:
    if isinstance(column, int):
        if 0 <= column < width:
            return column
        raise InputError(
            f"{flag} names column {column + 1}, but {path} has columns 1 to {width}. "
            "List only those."
        )
    names = list(header or ())
    if column in names:
        return names.index(column)
    if _key(column) in (keys := [_key(name) for name in names]):
        return keys.index(_key(column))
    has = f"its header is {_listed(names)}" if names else "no header row has that name"
    raise InputError(
        f"{flag} names {column!r}, which is not in {path}: {has}. "
        "Use a name from the header, or the column's number."
    )


def _by_alias(
    path: Path, schema: Schema, role: str, header: Sequence[str], taken: set[int]
) -> dict[str, int]:
    ranks = {
        index: _RANKS[role][_key(name)]
        for index, name in enumerate(header)
        if index not in taken and _key(name) in _RANKS[role]
    }
    best = [index for index, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        names = _listed([header[index] for index in best])
        raise InputError(f"{path} has several possible {role} columns: {names}. {schema.advice}")
    return {role: best[0]} if best else {}
