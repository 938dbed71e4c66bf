"""Times as numbers that sort. They only decide which rating of a repeated pair is the latest."""

import numpy as np

from tuner.data.table import Table

_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f")
_NAMED_MONTHS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_WITHOUT_ORDINALS = r"regexp_replace(stamp, '(\d)(st|nd|rd|th)\b', '\1')"
_WORDS = f"trim(regexp_replace({_WITHOUT_ORDINALS}, '[-/., ]+', ' ', 'g'))"


def _spelled(*dates: str) -> str:
    formats = [date + clock.replace(".", " ") for date in dates for clock in _CLOCKS]
    return f"epoch(try_strptime({_WORDS}, {formats}))"


def read_times(table: Table) -> list[np.ndarray]:
    """Every reading that fits the whole column: two if it may be day first or month first.

    A row without a time is older than any with one.
    """
    table.db.execute("create table stamps as select distinct time as stamp from rows")
    plain = (
        "case when stamp = '' then '-inf'::double else coalesce("
        "try_cast(replace(stamp, ',', '.') as double), "
        r"case when regexp_full_match(stamp, '\d{1,3}(\D\d{3}){2,}') "
        r"then regexp_replace(stamp, '\D', '', 'g')::double "
        r"when regexp_matches(stamp, '^\d{4}\D') then "
        f"coalesce(epoch(try_cast(stamp as timestamptz)), {_spelled('%Y %m %d')}) end, "
        f"{_spelled(*_NAMED_MONTHS)}) end"
    )
    table.db.execute(
        "create table readings as select stamp, "
        f"coalesce(plain, {_spelled('%d %m %y', '%d %m %Y')}) as day_first, "
        f"coalesce(plain, {_spelled('%m %d %y', '%m %d %Y')}) as month_first "
        f"from (select stamp, {plain} as plain from stamps)"
    )
    unread = {
        order: table.array(
            f"select count(*) from readings where {order} is null or isnan({order})"
        )[0]
        for order in ("day_first", "month_first")
    }
    best = min(unread, key=unread.__getitem__)
    table.refuse(
        f"time in (select stamp from readings where {best} is null or isnan({best}))",
        "time",
        "the time {} cannot be read, and times decide the rating of a repeated pair. Write "
        "2024-01-31 or Unix time, or pass --columns time= to average repeated ratings.",
    )
    return [
        table.array(f"select {order} from rows join readings on time = stamp order by n")
        for order, count in unread.items()
        if count == 0
    ]
