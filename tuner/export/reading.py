"""The files that `recommend` and `similar` read: histories, and sets of items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner.data.columns import INTERACTIONS, Schema
from tuner.data.expressions import parse_condition
from tuner.data.interactions import Interactions
from tuner.data.merging import read_interactions
from tuner.data.options import DataOptions
from tuner.data.reading import open_table
from tuner.data.times import are_unix_seconds
from tuner.errors import InputError
from tuner.export.format import data_options
from tuner.export.ids import as_ids

if TYPE_CHECKING:
    import pandas as pd

_ADVICE = "Give one item id a line, or the columns user and item."
_ITEMS, _PAIRS = Schema(("item",), (), _ADVICE), Schema(("user", "item"), (), _ADVICE)
_NO_ROWS = "has no rows of data"  # as on a day when nothing is out of stock
# With these the reader refuses a data set. A history may well have nothing that counts.
_NOTHING_LEFT = "No row of", "Every rating in", "has no row with both"


class History(NamedTuple):
    users: np.ndarray  # in the file's order, with those whose rows were all dropped
    pairs: Interactions
    notes: list[str]
    ignored: list[str]  # columns


def read_history(path: Path, about: Mapping[str, Any], latest: float | None) -> History:
    """As the run read its data. Times are read only if train's `latest` is given."""
    run = data_options(about)
    options = _suited(
        path, run if latest is not None else run.model_copy(update={"split_by": "random"})
    )
    users, none = np.empty(0, object), np.empty(0, np.int32)
    pairs = Interactions(users, users, none, none, None)
    try:
        with open_table(path, INTERACTIONS, options) as table:
            table.drop("\"user\" = ''", "incomplete")
            ids, codes = table.ids("user")
    except InputError as error:
        if _NO_ROWS not in str(error):
            raise
        return History(users, pairs, [f"{path} has no events."], [])
    users = ids[list(dict.fromkeys(codes.tolist()))]
    try:
        pairs, reading = read_interactions(path, options, bool(about["ratings"]), True, cut=False)
    except InputError as error:
        if not any(words in str(error) for words in _NOTHING_LEFT):
            raise
        return History(users, pairs, [f"No row of {path} counts as an event."], table.ignored)
    if latest is not None and pairs.time is not None:
        _check_unit(path, pairs.time[np.isfinite(pairs.time)], latest)
    dropped = reading.dropped | {"disliked": reading.disliked}
    if run.min_rating is not None and pairs.rating is not None:
        kept = pairs.rating >= np.float32(run.min_rating)
        pairs, dropped["rated under --min-rating"] = pairs.where(kept), int((~kept).sum())
    counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    notes = [f"Rows of {path} dropped: {counts}."] * bool(counts)
    return History(users, pairs.before(np.inf).compact(), notes, table.ignored)


def history_of_frame(
    frame: pd.DataFrame, about: Mapping[str, Any], latest: float | None
) -> History:
    """Through a file, so that one reader knows what dates, returns and dislikes mean."""
    with TemporaryDirectory(prefix="tuner-") as folder:
        frame.to_csv(path := Path(folder, "history.csv"), index=False)
        try:
            found = read_history(path, about, latest)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the history")) from None
    return found._replace(notes=[each.replace(str(path), "the history") for each in found.notes])


def history_of_records(
    rows: Sequence[Any], about: Mapping[str, Any], latest: float | None
) -> History:
    """From each user's ids or events. The users are named by their places."""
    import pandas as pd

    # Events with other fields are read apart, or a filter would drop those that lack its field.
    alike: dict[frozenset[str], list[dict[str, Any]]] = {}
    for place, events in enumerate(rows):
        for event in events or ():
            record = event if isinstance(event, dict) else {"item": event}
            if "item" not in record or "user" in record:
                raise InputError(
                    f"history holds {event!r:.60}, and an event has an item and no user. Write it "
                    'like {"item": "i7", "time": "2024-01-31"}.'
                )
            (item,) = as_ids([record["item"]], "history")
            alike.setdefault(frozenset(record), []).append(
                {"user": place} | record | {"item": item}
            )
    parts = []
    for records in alike.values():
        found = history_of_frame(pd.DataFrame(records), about, latest)
        for name in found.ignored:
            raise InputError(
                f"history has the field {name!r}, which is empty or which the model does not read. "
                "An event has an item, and may have a rating, a time and the columns of the run's "
                "--where and --weight."
            )
        parts.append(found.pairs)
    places = np.arange(len(rows)).astype(str).astype(object)
    user = np.concatenate([each.users.astype(int)[each.user] for each in parts])
    items = np.concatenate([each.items[each.item] for each in parts])
    details = _gathered(parts, "rating", np.nan), _gathered(parts, "time", np.nan)
    weights = np.concatenate([each.weights for each in parts])
    return History(
        places, Interactions(places, items, user, np.arange(len(user)), *details, weights), [], []
    )


def _gathered(parts: list[Interactions], name: str, absent: float) -> np.ndarray:
    found = ((getattr(each, name), len(each)) for each in parts)
    return np.concatenate([np.full(size, absent) if x is None else x for x, size in found])


def _check_unit(path: Path, times: np.ndarray, latest: float) -> None:
    dated = are_unix_seconds(np.array([latest]))
    if len(times) and are_unix_seconds(times.max(keepdims=True)) != dated:
        raise InputError(
            f"{path} has the time {times.max():.12g}, and the run's times were "
            f"{'dates or Unix times' if dated else f'numbers up to {latest:.12g}'}. "
            "Write them in the same way."
        )


def _suited(path: Path, run: DataOptions) -> DataOptions:
    """A plain list of users and items need not have the columns that the run's flags name."""
    try:
        with open_table(path, INTERACTIONS, DataOptions(rules=run.rules)) as table:
            names = {*table.columns.values(), *table.ignored, ""}
    except InputError:
        return run
    if table.text and table.text[1].header is None:
        if run.columns and "=" not in run.columns:
            return run
        return run.model_copy(update={"columns": None, "where": None, "weight": None})
    named = [x for x in (run.columns or "").split(",") if "=" in x]
    where = (x for x in run.where or () if parse_condition(x).column in names)
    changes = {
        "columns": ",".join(x for x in named if x.partition("=")[2].strip() in names) or None,
        "where": tuple(where) or None,
        "weight": run.weight if run.weighting and run.weighting.column in names else None,
        "sheet": run.sheet if table.text and table.text[0].sheet else None,
    }
    return run.model_copy(update=changes | {"layout": None, "encoding": "utf-8"})


def read_items(path: Path, known: Set[str]) -> list[str] | dict[str, list[str]]:
    """Ids for everyone, or for each user if the file has that column."""
    try:
        (ids,), names = _columns(path, _ITEMS, known)
    except InputError as error:
        if _NO_ROWS in str(error):
            return []
        return _by_user(*_columns(path, _PAIRS, known)[0])
    if _PAIRS.roles_named(names) == {"user", "item"}:
        return _by_user(*_columns(path, _PAIRS, known)[0])
    # Without a header, a comma or a space may as well be part of an id.
    if known.isdisjoint(ids):
        with suppress(InputError):
            users, items = _columns(path, _PAIRS, known)[0]
            if not known.isdisjoint(items):
                return _by_user(users, items)
    return ids


def _columns(path: Path, schema: Schema, known: Set[str]) -> tuple[list[list[str]], list[str]]:
    """The ids in each of the schema's columns, and the names of all of the file's."""
    columns = []
    with open_table(path, schema, known=known) as table:
        for role in schema.roles:
            table.refuse(f"\"{role}\" = ''", role, f"the {role} is missing. Correct the row.")
            ids, codes = table.ids(role)
            columns.append(ids[codes].tolist())
    return columns, [*table.columns.values(), *table.ignored]


def _by_user(users: list[str], items: list[str]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for user, item in zip(users, items, strict=True):
        sets.setdefault(user, []).append(item)
    return sets
