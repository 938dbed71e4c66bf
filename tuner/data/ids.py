"""Finding ids among known ones. One gap in a column makes pandas write 701 as 701.0."""

import re
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0)?")


def index_of(ids: np.ndarray) -> dict[str, int]:
    return dict(zip(ids.tolist(), range(len(ids)), strict=True))


def positions(ids: Iterable[str], among: np.ndarray) -> np.ndarray:
    """Each id's index in `among`, or -1."""
    if ids is among:
        return np.arange(len(among), dtype=np.int32)
    return np.fromiter(map(index_of(among).get, ids, repeat(-1)), np.int32)


def other_spelling(text: str) -> str:
    """`7.0` for `7`, and the reverse. Any other id has only its own."""
    if match := WHOLE_NUMBER.fullmatch(text):
        return match[1] if match[2] else f"{text}.0"
    return text


def look_up(ids: Iterable[str], index: Mapping[str, int]) -> np.ndarray:
    """Each id's value in `index`, else that of its other spelling, else -1."""
    found = (index[text] if text in index else index.get(other_spelling(text), -1) for text in ids)
    return np.fromiter(found, np.int64)


def respelt(ids: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Distinct `ids`, spelt as `like` spells them wherever that keeps them distinct."""
    own, found = set(ids.tolist()), look_up(ids, index_of(like))
    theirs = (like[at] if at >= 0 else text for text, at in zip(ids, found, strict=True))
    return np.array([a if b in own else b for a, b in zip(ids, theirs, strict=True)], object)
