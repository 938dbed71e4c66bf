"""Times as numbers that sort. They only decide which rating of a repeated pair is the latest."""

import numpy as np

from tuner.data.table import Table

# A row without a time is older than any with one.
_STANDARD = r"""case
    when time = '' then '-inf'::double
    when try_cast(time as double) is not null then nullif(time::double, 'nan')
    when regexp_matches(time, '^\d{4}[-/]') then epoch(try_cast(time as timestamptz)) end"""
_LOCAL_NUMBER = r"""case
    when regexp_full_match(time, '\d{1,3}(\D\d{3}){2,}') then regexp_replace(time, '\D', '', 'g')
    when regexp_full_match(time, '\d+,\d+(E\+\d\d)?') then replace(time, ',', '.') end::double"""
_WITHOUT_ORDINALS = r"regexp_replace(time, '(\d)(st|nd|rd|th)\b', '\1')"
_WORDS = f"trim(regexp_replace({_WITHOUT_ORDINALS}, '[-/., ]+', ' ', 'g'))"
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %f")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def _spelled(*dates: str) -> str:
    return f"epoch(try_strptime({_WORDS}, {[date + clock for date in dates for clock in _CLOCKS]}))"


def read_times(table: Table) -> list[np.ndarray]:
    """Every reading that fits the whole column: two if it may be day first or month first."""
    standard = table.array(f"select coalesce({_STANDARD}, 'nan') from rows")
    if not np.isnan(standard).any():
        return [standard]
    year_first = rf"case when regexp_matches(time, '^\d{{4}}\D') then {_spelled('%Y %m %d')} end"
    table.db.execute(
        "create table readings as select time, "
        f"coalesce(plain, {_spelled('%d %m %y', '%d %m %Y')}) as day_first, "
        f"coalesce(plain, {_spelled('%m %d %y', '%m %d %Y')}) as month_first "
        f"from (select time, coalesce({_STANDARD}, {_LOCAL_NUMBER}, {year_first}, "
        f"{_spelled(*_NAMED_MONTHS)}) as plain from (select distinct time from rows))"
    )
    unread = {
        order: table.array(f"select count(*) from readings where {order} is null")[0]
        for order in ("day_first", "month_first")
    }
    table.refuse(
        f"time in (select time from readings where {min(unread, key=unread.__getitem__)} is null)",
        "time",
        "the time {} cannot be read, and times decide the rating of a repeated pair. Write "
        "2024-01-31 or Unix time, or pass --columns time= to average repeated ratings.",
    )
    return [
        table.array(f"select {order} from rows join readings using (time) order by n")
        for order, count in unread.items()
        if count == 0
    ]
