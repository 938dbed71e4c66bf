"""Times as numbers that sort, for a temporal split and a repeated pair's latest rating."""

import numpy as np

from tuner.data.table import MISSING, Table
from tuner.errors import InputError

_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_UNIX_SECONDS = 3e8, 4e9  # from 1979 to 2096

# A row without a time is older than any with one.
_STANDARD = rf"""case
    when isfinite(try_cast(time as double)) then time::double
    when lower(time) in {MISSING} or time = 'NaT' then '-inf'::double
    when regexp_matches(time, '^\d{{4}}[-/]') then epoch(try_cast(time as timestamptz)) end"""
_LOCAL_NUMBER = r"""case
    when regexp_full_match(time, '\d{1,3}(\D\d{3}){2,}') then regexp_replace(time, '\D', '', 'g')
    when regexp_full_match(time, '\d+,\d+(E\+\d\d)?') then replace(time, ',', '.') end::double"""
_WITHOUT_ORDINALS = r"regexp_replace(time, '(\d)(st|nd|rd|th)\b', '\1')"
_WORDS = f"trim(regexp_replace({_WITHOUT_ORDINALS}, '[-/., ]+', ' ', 'g'))"
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %f")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def _spelled(*dates: str) -> str:
    return f"epoch(try_strptime({_WORDS}, {[date + clock for date in dates for clock in _CLOCKS]}))"


def read_times(table: Table, dates: str | None, advice: str) -> list[np.ndarray]:
    """Every reading that fits the whole column: two if it may be day first or month first."""
    table.db.execute("set TimeZone = 'UTC'")  # so that the machine's own zone changes no order
    standard = table.array(f"select coalesce({_STANDARD}, 'nan') from rows")
    if not np.isnan(standard).any():
        return [standard]
    year_first = rf"case when regexp_matches(time, '^\d{{4}}\D') then {_spelled('%Y %m %d')} end"
    table.db.execute(
        "create or replace table readings as select time, "
        f"coalesce(plain, {_spelled('%d %m %y', '%d %m %Y')}) as day_first, "
        f"coalesce(plain, {_spelled('%m %d %y', '%m %d %Y')}) as month_first "
        f"from (select time, coalesce({_STANDARD}, {_LOCAL_NUMBER}, {year_first}, "
        f"{_spelled(*_NAMED_MONTHS)}) as plain from (select distinct time from rows))"
    )
    unread = {
        order: table.array(f"select count(*) from readings where {order} is null")[0]
        for order in ([dates.replace("-", "_")] if dates else ["day_first", "month_first"])
    }
    table.refuse(
        f"time in (select time from readings where {min(unread, key=unread.__getitem__)} is null)",
        "time",
        f"the time {{}} cannot be read{f' as {dates}' if dates else ''}. "
        f"Write 2024-01-31 or Unix time, or {advice}.",
    )
    return [
        table.array(f"select {order} from rows join readings using (time) order by n")
        for order, count in unread.items()
        if count == 0
    ]


def times_for_split(table: Table, dates: str | None) -> np.ndarray:
    """One time for each row, in one unit. In a user's list, an item's place is its time."""
    if table.lists:
        line = table.array("select n from rows")
        return (np.arange(len(line)) - np.searchsorted(line, line)).astype(float)
    if "time" not in table.columns:
        raise no_times(str(table.path))
    times, *others = read_times(table, dates, "pass --split-by random")
    for other in others:
        differ = np.unique_inverse(times)[1] != np.unique_inverse(other)[1]
        if differ.any():
            refuse_unclear_date(table, int(np.argmax(differ & (times != other))), "the split")
    mixed = "the time {} is not in the unit of the others. Write all times in one way."
    if table.count(f"try_cast(time as double) is null and lower(time) not in {MISSING}"):
        # Such as a spreadsheet's day numbers among its dates.
        table.refuse(f"try_cast(time as double) between 1 and {_UNIX_SECONDS[0]}", "time", mixed)
    timed = np.flatnonzero(times > 0)
    units = _unit(times[timed])
    if len(timed) and 0 <= units.min() < units.max():
        table.refuse_row(timed[np.argmax(units != np.bincount(units).argmax())], "time", mixed)
    return times


def no_times(source: str) -> InputError:
    return InputError(
        f"A temporal split needs times, and {source} has none. "
        "Name their column with --columns time=NAME, or pass --split-by random."
    )


def refuse_unclear_date(table: Table, row: int, decides: str) -> None:
    table.refuse_row(
        row,
        "time",
        f"the date {{}} may be day first or month first, which decides {decides}. "
        "Pass --dates day-first or --dates month-first.",
    )


def time_unit(table: Table) -> str:
    """What the first times look like. It is only shown: a split needs no more than their order."""
    first = f"select time from rows where lower(time) not in {MISSING} limit 99"
    numbers = table.array(f"select coalesce(try_cast(time as double), 'nan') from ({first})")
    if not len(numbers) or np.isnan(numbers).any():
        return "dates"
    unit = int(np.median(_unit(numbers)))
    return f"Unix {_UNITS[unit]}" if unit >= 0 else "numbers"


def _unit(times: np.ndarray) -> np.ndarray:
    """The index in `_UNITS` of the unit in which each is a likely Unix time, or -1."""
    place = np.searchsorted(
        np.outer(1000.0 ** np.arange(len(_UNITS)), _UNIX_SECONDS).ravel(), times
    )
    return np.where(place % 2, place // 2, -1)
