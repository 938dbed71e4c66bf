"""The errors that users are meant to read."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """Wrong input. The message names the value, the rule and the way out; the CLI exits with 2."""


class SearchError(RuntimeError):
    """The work could not be done, for a reason that the message gives; the CLI exits with 1."""


def broken_rule(errors: Any) -> str:
    """The first of pydantic's complaints, as a sentence."""
    rule = errors.errors()[0]["msg"].removeprefix("Value error, ")
    return re.sub("^Input should", "it must", rule).rstrip(".") + "."


def suggest(wrong: str, known: Mapping[str, Any]) -> str:
    close = get_close_matches(wrong, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known) or 'none'}."
