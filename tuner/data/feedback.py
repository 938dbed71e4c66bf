"""Rows that record no positive feedback: what was shown and not clicked, and dislikes."""

from tuner.data.table import MISSING, Table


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
            table.ignored.append(table.columns.pop("label"))
    rated = ranking and "rating" in table.columns
    rated = rated and not table.one(f"select 1 from rows where {_no_flag('rating')} limit 1")
    if flag := rated and table.count(f"{_value('rating')} = 1") > 0:
        table.drop(f"{_value('rating')} = 0", "rated 0 where 1 is the best")
    return flag


def _value(role: str) -> str:
    return f"""case lower("{role}") when 'true' then 1 when 'yes' then 1 when 'false' then 0
        when 'no' then 0 else try_cast(replace("{role}", ',', '.') as double) end"""


def _no_flag(role: str) -> str:
    given = f'lower("{role}") not in {MISSING}'
    return f"{given} and coalesce({_value(role)} not in (-1, 0, 1), true)"
