"""Times as numbers that sort, for a temporal split, a filter and a pair's latest rating."""

from datetime import UTC, datetime

import numpy as np

from tuner.data.table import MISSING, Table
from tuner.errors import InputError

_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_UNIX_SECONDS = 3e8, 4e9  # from 1979 to 2096
_FIRST_DATE, _LAST_DATE = -6e10, 2.5e11  # about the years that Python's dates hold

# A row without a time is older than any with one.
_STANDARD = rf"""case
    when regexp_matches(time, '^\d{{4}}[-/]') then epoch(try_cast(time as timestamptz))
    when isfinite(try_cast(time as double)) then time::double
    when lower(time) in {MISSING} or time = 'NaT' then '-inf'::double end"""
_LOCAL_NUMBER = r"""case
    when regexp_full_match(time, '\d{1,3}(\D\d{3}){2,}') then regexp_replace(time, '\D', '', 'g')
    when regexp_full_match(time, '\d+,\d+(E\+\d\d)?') then replace(time, ',', '.') end::double"""
_DATE = "regexp_replace(time, '^(?i)(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +', '')"
_WITHOUT_ORDINALS = rf"regexp_replace({_DATE}, '(\d)(st|nd|rd|th)\b', '\1')"
_WORDS = f"trim(regexp_replace({_WITHOUT_ORDINALS}, '[-/., ]+', ' ', 'g'))"
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %f")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# As in mail and HTTP headers, and in the JSON of Twitter and Goodreads.
_WITH_ZONES = ["%b %d %H:%M:%S %z %Y", "%d %b %Y %H:%M:%S %z", "%b %d %H:%M:%S %Y"]
_ZONED = f"epoch(try_strptime(regexp_replace({_DATE}, 'GMT|UTC', '+0000'), {_WITH_ZONES}))"


def _spelled(*dates: str) -> str:
    return f"epoch(try_strptime({_WORDS}, {[date + clock for date in dates for clock in _CLOCKS]}))"


def read_times(
    table: Table, dates: str | None, advice: str, role: str = "time"
) -> list[np.ndarray]:
    """Every reading that fits the whole column: two if it may be day first or month first."""
    table.db.execute("set TimeZone = 'UTC'")  # so that the machine's own zone changes no order
    rows = f'(select n, "{role}" as time from rows)'
    standard = table.array(f"select coalesce({_STANDARD}, 'nan') from {rows}")
    if not np.isnan(standard).any():
        return [standard]
    year_first = rf"case when regexp_matches(time, '^\d{{4}}\D') then {_spelled('%Y %m %d')} end"
    table.db.execute(
        "create or replace table readings as select time, "
        f"coalesce(plain, {_spelled('%d %m %y', '%d %m %Y')}) as day_first, "
        f"coalesce(plain, {_spelled('%m %d %y', '%m %d %Y')}) as month_first "
        f"from (select time, coalesce({_STANDARD}, {_LOCAL_NUMBER}, {year_first}, "
        f"{_spelled(*_NAMED_MONTHS)}, {_ZONED}) as plain from (select distinct time from {rows}))"
    )
    unread = {
        order: table.array(f"select count(*) from readings where {order} is null")[0]
        for order in ([dates.replace("-", "_")] if dates else ["day_first", "month_first"])
    }
    likelier = min(unread, key=unread.__getitem__)
    table.refuse(
        f'"{role}" in (select time from readings where {likelier} is null)',
        role,
        f"the {table.called(role)} {{}} cannot be read{f' as {dates}' if dates else ''}. "
        f"Write 2024-01-31 or Unix time, or {advice}.",
    )
    return [
        table.array(f"select {order} from {rows} join readings using (time) order by n")
        for order, count in unread.items()
        if count == 0
    ]


def times_for_split(table: Table, dates: str | None, rules: int) -> np.ndarray:
    """One time for each row, in one unit. In a user's list, an item's place is its time."""
    if table.lists:
        line = table.array("select n from rows")
        return (np.arange(len(line)) - np.searchsorted(line, line)).astype(float)
    if "time" not in table.columns:
        raise no_times(str(table.path), table.unread_time)
    times, *others = read_times(table, dates, "pass --split-by random")
    for other in others:
        differ = times != other  # the models use their distances
        if rules == 1:
            differ &= np.unique_inverse(times)[1] != np.unique_inverse(other)[1]
        if differ.any():
            refuse_unclear_date(table, int(np.argmax(differ)), "the split")
    mixed = "the time {} is not in the unit of the others. Write all times in one way."
    dated = f"try_cast(time as double) is null and lower(time) not in {MISSING}"
    small = (times >= 1) & (times <= _UNIX_SECONDS[0])
    if small.any() and table.has(dated):
        # Such as a spreadsheet's day numbers among its dates.
        table.refuse(f"try_cast(time as double) between 1 and {_UNIX_SECONDS[0]}", "time", mixed)
    timed = np.flatnonzero(times > 0)
    units = _unit(times[timed])
    if len(timed) and 0 <= units.min() < units.max():
        table.refuse_row(timed[np.argmax(units != np.bincount(units).argmax())], "time", mixed)
    return in_seconds(times) if rules > 1 else times


def dates_in(table: Table, role: str, dates: str | None) -> np.ndarray:
    """A column as Unix seconds, for comparing with a date. NaN where a row has none."""
    times, *others = read_times(table, dates, "compare another column", role)
    for other in others:
        if (differ := times != other).any():
            refuse_unclear_date(table, int(np.argmax(differ)), "what --where keeps", role)
    if time_unit(table, role) == "numbers":
        raise InputError(
            f"--where compares {table.called(role)} with a date, and in {table.path} it holds "
            "numbers that are no Unix times. Compare it with a number."
        )
    return in_seconds(np.where(np.isfinite(times), times, np.nan))


def in_seconds(times: np.ndarray) -> np.ndarray:
    """Unix times of any unit, and dates written 20240131, as Unix seconds. Other numbers stay."""
    if not (timed := times > 0).any():
        return times
    if _are_days(given := times[timed]):
        year, month, day = given.astype(int) // 10000, given.astype(int) // 100 % 100, given % 100
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        times = times.copy()
        times[timed] = months.astype("datetime64[s]").astype(float) + (day - 1) * 86400
        return times
    return times / 1000.0 ** max(int(_unit(np.median(given))), 0)


def are_unix_seconds(times: np.ndarray) -> bool:
    return bool((_unit(times) == 0).all())


def _are_days(numbers: np.ndarray) -> bool:
    if numbers.min() < 1900_00_00 or numbers.max() > 2100_00_00:
        return False
    return bool(
        np.isin(numbers % 10000, [m * 100 + d for m in range(1, 13) for d in range(1, 32)]).all()
    )


def show_time(time: float, dated: bool) -> str:
    """In a form that --split-at takes."""
    if not dated or not _FIRST_DATE < time < _LAST_DATE:
        return f"{time:.17g}"
    return (
        datetime.fromtimestamp(time, UTC)
        .isoformat()
        .removesuffix("+00:00")
        .removesuffix("T00:00:00")
    )


def no_times(source: str, likely: str | None = None) -> InputError:
    if likely:
        return InputError(
            f"The column {likely!r} of {source} holds times, and its name does not say that they "
            f"are the events'. To split by them, pass --columns 'time={likely}'; else pass "
            "--split-by random."
        )
    return InputError(
        f"A temporal split needs times, and {source} has none. "
        "Name their column with --columns time=NAME, or pass --split-by random."
    )


def refuse_unclear_date(table: Table, row: int, decides: str, role: str = "time") -> None:
    table.refuse_row(
        row,
        role,
        f"the date {{}} may be day first or month first, which decides {decides}. "
        "Pass --dates day-first or --dates month-first.",
    )


def time_unit(table: Table, role: str = "time") -> str:
    """What the first times look like."""
    first = f'select "{role}" as time from rows where lower("{role}") not in {MISSING} limit 99'
    numbers = table.array(f"select coalesce(try_cast(time as double), 'nan') from ({first})")
    if not len(numbers) or np.isnan(numbers).any() or _are_days(numbers):
        return "dates"
    unit = int(np.median(_unit(numbers)))
    return f"Unix {_UNITS[unit]}" if unit >= 0 else "numbers"


def _unit(times: np.ndarray) -> np.ndarray:
    """The index in `_UNITS` of the unit in which each is a likely Unix time, or -1."""
    place = np.searchsorted(
        np.outer(1000.0 ** np.arange(len(_UNITS)), _UNIX_SECONDS).ravel(), times
    )
    return np.where(place % 2, place // 2, -1)
