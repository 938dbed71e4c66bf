"""The text of `--where`, `--weight` and `--split-at` as values. None of it is ever run."""

import csv
import math
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tuner.errors import InputError

MAX_WEIGHT = 1e20  # so that a sum over any file fits single precision
_COMPARISON = re.compile(r"([^<>=]+?)(<=|>=|!=|<>|==|<|>|=)(?![<>=])(.*)")
_SYNONYMS = {"==": "=", "<>": "!="}


class Condition(NamedTuple):
    text: str
    column: str
    operator: str
    values: tuple[str, ...]  # for = and !=
    bound: float | datetime | None  # for the others


class Weighting(NamedTuple):
    column: str
    by_value: dict[str, float]  # empty if the column holds the weights


def parse_condition(text: str) -> Condition:
    advice = (
        "Write one comparison on one column, such as 'Quantity>0', 'date>=2024-01-31' or "
        "'event=purchase,cart', and repeat the flag for more."
    )
    if not (match := _COMPARISON.fullmatch(text.strip())):
        raise InputError(f"--where {text!r} is not a comparison. {advice}")
    column, value = _unquoted(match[1]), _unquoted(match[3])
    operator = _SYNONYMS.get(match[2], match[2])
    if operator in ("=", "!="):
        values = next(csv.reader([match[3]], skipinitialspace=True)) or [""]
        return Condition(text, column, operator, tuple(map(_unquoted, values)), None)
    if (bound := _number_or_date(value)) is None:
        raise InputError(f"--where {text!r}: {value!r} is neither a number nor a date. {advice}")
    if isinstance(bound, datetime) and len(value) == 10 and operator in ("<=", ">"):
        # A date alone means the whole day.
        operator, bound = {"<=": "<", ">": ">="}[operator], bound + timedelta(days=1)
    return Condition(text, column, operator, (), bound)


def parse_weighting(text: str) -> Weighting:
    column, entries = text, []
    if match := re.fullmatch(r"(.*?):([^:=]*=.*)", text):
        column, entries = match[1], [entry.rpartition("=") for entry in match[2].split(",")]
    by_value = {}
    for value, sign, number in entries:
        if sign and isinstance(weight := _number_or_date(number), float):
            by_value[_unquoted(value)] = weight
    valid = all(0 <= weight <= MAX_WEIGHT for weight in by_value.values())
    if not valid or len(by_value) < len(entries) or "=" in column or not column.strip():
        raise InputError(
            f"--weight {text!r} must name a column of numbers, or give each value of a column one "
            "weight of 0 or more. Write --weight Quantity or --weight 'event:view=1,purchase=5'."
        )
    return Weighting(_unquoted(column), by_value)


def parse_moments(text: str) -> tuple[float, float] | tuple[datetime, datetime]:
    match [_number_or_date(each.strip()) for each in text.split(",")]:
        case [float(first), float(second)] if first < second:
            return first, second
        case [datetime() as start, datetime() as end] if start < end:
            return start, end
    raise InputError(
        f"--split-at {text!r} must give the start of validation and the later start of test, as "
        "two dates or two numbers. Write it like 2024-10-01,2024-11-01 or, with a time of day, "
        "2024-10-01T12:00,2024-11-01T12:00."
    )


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(r"""(['"]).*\1""", text) else text


def _number_or_date(text: str) -> float | datetime | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
