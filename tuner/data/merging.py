"""One file's rows merged into pairs, in an order that owes nothing to the rows'."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tuner.data.columns import INTERACTIONS
from tuner.data.feedback import drop_non_clicks
from tuner.data.interactions import Events, Interactions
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


def read_interactions(
    path: Path, options: DataOptions, for_ratings: bool = False
) -> tuple[Interactions, Reading]:
    """To predict or filter ratings, every rated row counts. To rank, every positive one does."""
    ranking = not for_ratings and options.min_rating is None and options.rules > 1
    with open_table(path, INTERACTIONS, options) as table:
        first_incomplete = _drop_incomplete(table, ranking)
        flag = drop_non_clicks(table, ranking)
        users, user = table.ids("user")
        items, item = table.ids("item")
        if not len(user):
            raise InputError(
                f"{path} has no row with both a user and an item. {INTERACTIONS.advice}"
            )
        keys, order = _sorted_with_order(user.astype(np.int64) * len(items) + item)
        first = np.diff(keys, prepend=-1) != 0
        rating = time = opening = later = None
        pair, weights = np.cumsum(first) - 1, np.ones(len(first), np.float32)
        if _splits_by_time(table, options):
            times, starts = times_for_split(table, options.dates)[order], np.flatnonzero(first)
            time = (np.minimum if options.rules > 1 else np.maximum).reduceat(times, starts)
            if options.rules > 1:  # a later rating or event may lie after a cut
                opening = times == time[pair]
                later = Events(pair[~opening], times[~opening], weights[~opening])
        if "rating" in table.columns:
            rating = _merge_ratings(table, order, first, opening, options.dates)
        unit = time_unit(table) if "time" in table.columns else None
        kept = order[first]
    weight = np.bincount(pair, weights if opening is None else weights * opening)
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
        header=table.text is None or table.text[1].header is not None,
        columns=table.columns,
        ignored_columns=table.ignored,
        dropped=table.dropped,
        first_incomplete=first_incomplete,
        merged=len(user) - len(kept),
        disliked=len(kept) - len(pairs),
        time_unit=unit,
    )
    return pairs, reading


def _sorted_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key has room for its place, one plain sort gives both, several times sooner."""
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.sort(keys), np.argsort(keys)
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & (1 << bits) - 1


def _splits_by_time(table: Table, options: DataOptions) -> bool:
    if options.split_by is None:
        return options.split == LEAVE_ONE_OUT and "time" in table.columns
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
    table: Table, order: np.ndarray, first: np.ndarray, among: np.ndarray | None, dates: str | None
) -> np.ndarray | None:
    """The latest rating of each pair, or the mean of its rows that are `among` those given.

    `order` sorts the rows by pair, and `first` marks each pair's first.
    """
    ratings = table.numbers("rating", missing=_UNRATED)[order]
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
