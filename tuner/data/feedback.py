"""Rows that record no positive feedback: what was shown and not clicked, and dislikes."""

from tuner.data.table import MISSING, Table


def drop_non_clicks(table: Table, ranking: bool) -> bool:
    """Drop rows whose label is not positive, and for `ranking` those with a 0/1 rating of 0.

    Returns whether the ratings are such a flag, and so no scale.
    """
    if "label" in table.columns:
        if _is_flag(table, "label"):
            table.drop(f"{_value('label')} <= 0", f"with {table.columns['label']} 0 or less")
        else:  # a record label, say
            table.ignored.append(table.columns.pop("label"))
    rated = ranking and "rating" in table.columns and _is_flag(table, "rating")
    if flag := rated and table.count(f"{_value('rating')} = 1") > 0:
        table.drop(f"{_value('rating')} = 0", "rated 0 where 1 is the best")
    return flag


def _value(role: str) -> str:
    return f"""case lower("{role}") when 'true' then 1 when 'yes' then 1 when 'false' then 0
        when 'no' then 0 else try_cast(replace("{role}", ',', '.') as double) end"""


def _is_flag(table: Table, role: str) -> bool:
    given, other = f'lower("{role}") not in {MISSING}', f"{_value(role)} not in (-1, 0, 1)"
    return not table.one(f"select 1 from rows where {given} and coalesce({other}, true) limit 1")
