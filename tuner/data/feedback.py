"""Rows that record no positive feedback: what was shown and not clicked, returns and dislikes."""

import re
from collections.abc import Container

from tuner.data.table import MISSING, Table

_NEGATIVE = r"^[-\x{2212}(].*[1-9]|[1-9].*-$"  # accounts write -3 as (3) or 3- too
_UNDOING = re.compile(
    r"(order|item|purchase)?(dislike|unlike|thumbs?down|downvote|notinterested|return|refund"
    r"|cancel(l?ation|l)?|removed?fromcart|cartremove)(e?d|s)?"
)
_MOST_EVENT_TYPES = 1000


def drop_returns(table: Table, wanted: Container[str]) -> None:
    """Drop rows with a negative quantity, and events such as `refund` unless they are `wanted`."""
    if name := table.columns.get("quantity"):
        reason = f"returns, with a negative {name} (--columns quantity= keeps them)"
        table.drop(f"regexp_matches(quantity, '{_NEGATIVE}')", reason)
        if reason not in table.dropped:
            table.ignore("quantity")
    if name := table.columns.get("event"):
        types = table.array(f"select distinct event from rows order by 1 limit {_MOST_EVENT_TYPES}")
        undoing = [
            each
            for each in types.tolist()
            if each
            and each not in wanted
            and _UNDOING.fullmatch(re.sub(r"[\W_]", "", each.lower()))
        ]
        if undoing:
            reason = f"whose {name} is {' or '.join(undoing)} (--columns event= keeps them)"
            table.keep(table.lookup("event", dict.fromkeys(undoing, 1)) != 1, reason)
        else:
            table.ignore("event")


def drop_non_clicks(table: Table, ranking: bool) -> bool:
    """Drop rows whose label is not positive, and for `ranking` those with a 0/1 rating of 0.

    Returns whether the ratings are such a flag, and so no scale.
    """
    if "label" in table.columns:
        if 10 * table.count(_no_flag("label")) <= table.count():
            unclear = f"{_no_flag('label')} and {_value('label')} is null"
            problem = (
                "the label {} is not 0 or 1. Correct it, or ignore labels with --columns label=."
            )
            table.refuse(unclear, "label", problem)
            table.drop(f"{_value('label')} <= 0", f"with {table.columns['label']} 0 or less")
        else:  # a record label, say
            table.ignore("label")
    rated = ranking and "rating" in table.columns
    rated = rated and not table.has(_no_flag("rating"))
    if flag := rated and table.count(f"{_value('rating')} = 1") > 0:
        table.drop(f"{_value('rating')} = 0", "rated 0 where 1 is the best")
    return flag


def _value(role: str) -> str:
    return f"""case lower("{role}") when 'true' then 1 when 'yes' then 1 when 'false' then 0
        when 'no' then 0 else try_cast(replace("{role}", ',', '.') as double) end"""


def _no_flag(role: str) -> str:
    given = f'lower("{role}") not in {MISSING}'
    return f"{given} and coalesce({_value(role)} not in (-1, 0, 1), true)"
