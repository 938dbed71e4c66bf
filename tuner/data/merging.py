"""One file's rows merged into pairs, in an order that owes nothing to the rows'."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tuner.data.columns import INTERACTIONS
from tuner.data.events import keep_where, take_weights
from tuner.data.feedback import drop_non_clicks, drop_returns
from tuner.data.interactions import Events, Interactions
from tuner.data.layouts import are_stars
from tuner.data.options import LEAVE_ONE_OUT, DataOptions
from tuner.data.reading import open_table
from tuner.data.split import disliked
from tuner.data.table import MISSING, Table
from tuner.data.times import read_times, refuse_unclear_date, time_unit, times_for_split
from tuner.errors import InputError

_UNRATED = f"(not rating between '0' and ':' and lower(rating) in {MISSING})"


@dataclass(frozen=True)
class Reading:
    """What was inferred about one file, and what was left out of it."""

    file: str
    format: str
    rows: int
    header: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    ignored_columns: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    first_incomplete: str | None = None
    merged: int = 0
    disliked: int = 0  # pairs
    time_unit: str | None = None
    unread_time: str | None = None
    weight: str | None = None
    merged_lines: int = 0  # lists whose user has an earlier one


def read_interactions(
    path: Path,
    options: DataOptions,
    for_ratings: bool = False,
    held_out: bool = False,
    cut: bool = True,
) -> tuple[Interactions, Reading]:
    """To predict or filter ratings, every rated row counts. To rank, every positive one does.

    A file that is `held_out` may be too short for the checks on a whole data set. One that will
    not be `cut` needs no times.
    """
    ranking = not for_ratings and options.min_rating is None and options.rules > 1
    with open_table(path, INTERACTIONS, options) as table:
        first_incomplete = _drop_incomplete(table, ranking)
        flag, weights = _select_rows(table, options, ranking, held_out)
        users, user = table.ids("user")
        items, item = table.ids("item")
        header = table.text is None or table.text[1].header is not None
        if options.rules > 1 and not (held_out or header or options.columns):
            _refuse_ratings_as_items(table, users, items)
        keys, order = _sorted_with_order(user.astype(np.int64) * len(items) + item)
        first = np.diff(keys, prepend=-1) != 0
        pair, kept = np.cumsum(first) - 1, order[first]
        weights = np.ones(len(order), np.float32) if weights is None else weights[order]
        rating = times = time = opening = later = None
        if (cut or "time" in table.columns) and _splits_by_time(table, options):
            times = times_for_split(table, options.dates, options.rules)[order]
            time = (np.minimum if options.rules > 1 else np.maximum).reduceat(
                times, np.flatnonzero(first)
            )
            if options.rules > 1:  # a later rating or event may lie after a cut
                opening = times == time[pair]
        if "rating" in table.columns:
            ratings = table.numbers("rating", missing=_UNRATED)[order]
            rating = _merge_ratings(table, ratings, order, first, opening, options.dates)
            if ranking:
                weights[disliked(ratings, flag)] = 0
        unit = time_unit(table) if "time" in table.columns else None
        lines = table.array("select count(distinct n) from rows")[0] if table.lists else len(users)
    if times is None or opening is None:
        weight = np.bincount(pair, weights)
    else:
        starts = np.flatnonzero(opening)
        repeats = np.ones(len(pair), bool)
        repeats[starts[np.diff(pair[starts], prepend=-1) != 0]] = False
        weight, later = weights[~repeats], Events(pair, times, weights).where(repeats)
    pairs = Interactions(users, items, user[kept], item[kept], rating, time, weight, later)
    if ranking and rating is not None and (unwanted := disliked(rating, flag)).any():
        if unwanted.all():
            raise InputError(
                f"Every rating in {path} is negative, and so counts as a dislike. "
                "To keep them, pass --min-rating with the lowest one."
            )
        pairs = pairs.where(~unwanted).compact()
    reading = Reading(
        file=str(path),
        format=table.format,
        rows=len(user),
        header=header,
        columns=table.columns,
        ignored_columns=table.ignored,
        dropped=table.dropped,
        first_incomplete=first_incomplete,
        merged=len(user) - len(kept),
        disliked=len(kept) - len(pairs),
        time_unit=unit,
        unread_time=table.unread_time,
        weight=options.weight,
        merged_lines=int(lines) - len(users),
    )
    return pairs, reading


def _select_rows(
    table: Table, options: DataOptions, ranking: bool, held_out: bool
) -> tuple[bool, np.ndarray | None]:
    """Leave the positive events. Returns whether ratings are a flag, and any weights."""
    if not table.count():
        raise InputError(
            f"{table.path} has no row with both a user and an item. {INTERACTIONS.advice}"
        )
    conditions, weighting = options.conditions, options.weighting
    keep_where(table, conditions, options.dates, held_out)
    wanted = [value for each in conditions if each.operator == "=" for value in each.values]
    drop_returns(table, [*wanted, *(weighting.by_value if weighting else ())])
    flag, weights = drop_non_clicks(table, ranking), take_weights(table, weighting)
    if not table.count():
        counts = ", ".join(f"{count:,} {reason}" for reason, count in table.dropped.items())
        raise InputError(
            f"No row of {table.path} is left. Rows dropped: {counts}. Check the filters."
        )
    return flag, weights


def _refuse_ratings_as_items(table: Table, users: np.ndarray, items: np.ndarray) -> None:
    if "rating" not in table.columns and not table.lists and are_stars(users, items):
        raise InputError(
            f"{table.path} has no header, and its second column holds only {', '.join(items)}, "
            "which look like ratings and not items. Give the order of the columns, as in "
            "--columns user,rating,item, or --columns user,item if these are the items."
        )


def _sorted_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key has room for its place, one plain sort gives both, several times sooner."""
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.sort(keys), np.argsort(keys)
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & (1 << bits) - 1


def _splits_by_time(table: Table, options: DataOptions) -> bool:
    if options.split_by is None:
        return options.split == LEAVE_ONE_OUT and bool("time" in table.columns or table.unread_time)
    if options.split_by == "global-time" and table.lists:
        raise InputError(
            f"--split-by global-time needs times, and the lists in {table.path} give only each "
            "user's order. Use --split-by time."
        )
    return options.split_by != "random"


def _drop_incomplete(table: Table, ranking: bool) -> str | None:
    """Drop the rows that lack a user, an item or a needed rating, and say where the first is."""
    incomplete = "\"user\" = '' or item = ''"
    if "rating" in table.columns and not ranking:
        incomplete += f" or {_UNRATED}"
    first = table.one(f"select n from rows where {incomplete} order by n limit 1")
    if first is None:
        return None
    table.drop(incomplete, "incomplete")
    return table.place(first[0])


def _merge_ratings(
    table: Table,
    ratings: np.ndarray,
    order: np.ndarray,
    first: np.ndarray,
    among: np.ndarray | None,
    dates: str | None,
) -> np.ndarray | None:
    """The latest rating of each pair, or the mean of its rows that are `among` those given.

    `order` sorts the rows by pair, as `ratings` is, and `first` marks each pair's first.
    """
    if (unrated := np.isnan(ratings)).all():
        return None
    pair, merged = np.cumsum(first) - 1, np.full(first.sum(), np.nan)
    if not (counted := ~unrated if among is None else ~unrated & among).all():
        pair, ratings, order = pair[counted], ratings[counted], order[counted]
    merged[pair] = ratings
    disputed = np.zeros(len(merged), bool)
    disputed[pair[ratings != merged[pair]]] = True
    if disputed.any():
        rows = np.flatnonzero(disputed[pair])
        readings = [np.zeros(len(first))]
        if "time" in table.columns and among is None:
            advice = "pass --columns time= to average the ratings of a repeated pair"
            readings = read_times(table, dates, advice)
        results = [_latest(pair[rows], ratings[rows], times[order[rows]]) for times in readings]
        if (differ := results[0] != results[-1]).any():
            row = order[np.isin(pair, np.flatnonzero(disputed)[differ])].min()
            refuse_unclear_date(table, row, "this repeated pair's rating")
        merged[disputed] = results[0]
    return merged.astype(np.float32)


def _latest(pair: np.ndarray, ratings: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The mean of each pair's ratings at its latest time."""
    # Sorting by rating too fixes the order of the sum, and so its rounding.
    order = np.lexsort((ratings, pair))
    ratings, times = ratings[order], times[order]
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    latest = times == np.repeat(
        np.maximum.reduceat(times, starts), np.diff(starts, append=len(pair))
    )
    return np.add.reduceat(ratings * latest, starts) / np.add.reduceat(latest.astype(int), starts)
