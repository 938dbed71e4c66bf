"""Ids as callers give them, in the form in which an export keeps its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tuner.errors import InputError


def factorized(frame: Any, column: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the column's distinct ids, and those."""
    if not hasattr(frame[column], "factorize"):
        raise InputError(f"A {type(frame).__name__} is no pandas frame. Convert it to one.")
    codes, values = frame[column].factorize()
    if (codes < 0).any():
        raise InputError(
            f"Row {int(codes.argmin())} of the frame has no {column}. Correct it, or drop such "
            "rows with `dropna`."
        )
    return codes, as_ids(values, column)


def as_ids(values: Any, name: str = "users") -> list[str]:
    """Ids as trimmed text, with 7 for the float 7.0."""
    if hasattr(values, "columns"):
        raise InputError("A frame is not a list of ids. Give one of its columns.")
    return [each.strip() if type(each) is str else _as_id(each, name) for each in as_list(values)]


def _as_id(value: Any, name: str) -> str:
    if value is None or (isinstance(value, Iterable) and not isinstance(value, str)):
        raise InputError(f"{name} holds {value!r:.60}, which is no id. Give text or a number.")
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value)) if whole else str(value).strip()


def as_list(values: Any) -> list[Any]:
    if type(values) is list:
        return values
    if type(values) is dict:
        return list(values)
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return list(values) if several else [values]
