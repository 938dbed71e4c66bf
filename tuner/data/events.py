"""Which of a table's rows `--where` keeps, and what weight `--weight` gives each."""

import operator
import sys
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from tuner.data.expressions import MAX_WEIGHT, Condition, Weighting
from tuner.data.ids import other_spelling
from tuner.data.table import MISSING, Table
from tuner.data.times import dates_in
from tuner.errors import InputError, suggest

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SUGGESTED_AMONG = 30


def keep_where(
    table: Table, conditions: list[Condition], dates: str | None, held_out: bool
) -> None:
    """A value that no row has is taken for a typing error, except in a file that is `held_out`."""
    for condition in conditions:
        if condition.operator == "=" and not held_out:
            _refuse_absent(table, condition)
    # Lists first: a column may hold numbers only in the rows that they keep.
    for condition in sorted(conditions, key=lambda each: (each.bound is not None, each.text)):
        reason = f"that fail --where {condition.text!r}"
        table.dropped.setdefault(reason, 0)  # shown, since a misspelt value after != drops none
        table.keep(_meets(table, condition, dates), reason)


def take_weights(table: Table, weighting: Weighting | None) -> np.ndarray | None:
    """The weight of each row that stays. Those without a positive weight are dropped."""
    if weighting is None and "weight" not in table.columns:
        return None
    role = table.named[weighting.column] if weighting else "weight"
    if weighting and weighting.by_value:
        weights = table.lookup(role, _spellings(weighting.by_value.items()))
        if np.isnan(weights).any():
            table.refuse_row(
                int(np.isnan(weights).argmax()),
                role,
                f"--weight gives the {weighting.column} {{}} no weight. Add one, where 0 drops "
                "such rows, or choose the events with --where.",
            )
    else:
        weights = _numbers(table, role, MAX_WEIGHT)
    weights = weights.astype(np.float32)  # so that their sums in double precision are exact
    table.keep(weights > 0, "without a weight above 0")
    return weights[weights > 0]


def _meets(table: Table, condition: Condition, dates: str | None) -> np.ndarray:
    role, bound = table.named[condition.column], condition.bound
    if bound is None:
        listed = table.lookup(role, _spellings((value, 1) for value in condition.values)) == 1
        return listed == (condition.operator == "=")
    if isinstance(bound, datetime):
        values, bound = dates_in(table, role, dates), bound.timestamp()
    else:
        values = _numbers(table, role, sys.float_info.max)
    return _ORDERS[condition.operator](values, bound)  # false where a value is missing


def _numbers(table: Table, role: str, limit: float) -> np.ndarray:
    """Amounts reach the thousands, which some locales write 1.200 beside a plain 3."""
    pointed = f"""contains("{role}", '.')"""
    grouped = rf"""regexp_full_match("{role}", '-?[1-9]\d?\d?\.\d{{3}}')"""
    if (
        role != "weight"
        and table.has(pointed)
        and not table.has(f"{pointed} and not {grouped}")
        and table.has(f"not {pointed}")
    ):
        table.refuse(
            pointed,
            role,
            f"the point in the {table.called(role)} {{}} may mark decimals or thousands. "
            "Write numbers with no grouping, or all of them with a decimal point.",
        )
    return table.numbers(role, limit, missing=f'lower("{role}") in {MISSING}')


def _spellings(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Programs write 7 as 7.0 and true as True or TRUE. What the user wrote wins."""
    given = dict(values)
    found: dict[str, float] = {}
    for text, number in given.items():
        cases = [text.lower(), text.title(), text.upper()] * (text.lower() in ("true", "false"))
        found |= dict.fromkeys([other_spelling(text), *cases], number)
    return found | given


def _refuse_absent(table: Table, condition: Condition) -> None:
    role = table.named[condition.column]
    places = _spellings((value, place) for place, value in enumerate(condition.values))
    found = table.lookup(role, places)
    for value in condition.values:
        if not (found == places[value]).any():
            others = table.array(
                f"""select distinct "{role}" from rows where "{role}" != '' order by 1 """
                f"limit {_SUGGESTED_AMONG + 1}"
            )
            few = len(others) <= _SUGGESTED_AMONG
            raise InputError(
                f"--where {condition.text!r}: no row of {table.path} has the {condition.column} "
                f"{value!r}. "
                + (suggest(value, dict.fromkeys(others)) if few else "Check the value.")
            )
