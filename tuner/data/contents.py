"""What a column holds, judged by its first values."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

from tuner.data.layouts import refuse_matrix
from tuner.errors import InputError

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?")
# Dates, and Unix times from 1973 on: no rating is that large.
TIME = re.compile(
    r"\d{8,}([.,]\d*)?|\d{1,3}(\D\d{3}){2,}|\d[.,]\d+[eE]\+?(0?[89]|1\d)"
    r"|.*\d.*\b(19|20)\d\d\b.*|\d+(?P<mark>[-/.])\w+(?P=mark)\d+.*"
)
_ASIN = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]", re.IGNORECASE)
_REVIEWER = re.compile(r"A[0-9A-Z]{7,}", re.IGNORECASE)
# A spreadsheet drops an ISBN's leading zeros, so then the reviewers must be plainer to see.
_SHORT_ASIN = re.compile(rf"{_ASIN.pattern}|\d{{5,9}}", re.IGNORECASE)
_LONG_REVIEWER = re.compile(r"A(?=.*[A-Z])[0-9A-Z]{12,13}")


def mostly(pattern: re.Pattern[str], sample: Sequence[Sequence[str]], index: int) -> bool:
    """Whether at least half of a column's values match, so that a bad row changes no guess."""
    cells = [row[index] for row in sample[:200] if len(row) > index and row[index]]
    return bool(cells) and 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) >= len(cells)


_DATE = re.compile(
    r"(19|20)\d\d([-/])\d\d?\2\d\d?([ T].*)?|\d\d?([-/.])\w{1,3}\4(19|20)\d\d( .*)?"
    r"|\d\d?/\d\d?/\d\d( .*)?|.{0,20}\b\d\d?:\d\d:\d\d\b.* (19|20)\d\d"
    r"|(\w+,? )?(\d\d? [A-Z][a-z]{2,8}|[A-Z][a-z]{2,8} \d\d?,) (19|20)\d\d( \d.*)?"
)
_UNIX_TIME = re.compile(r"\d{9,10}(\d{3}){0,3}(\.\d*)?")
_TIME_WORD = re.compile(r"time|date|when|(\b|_)(at|ts)$", re.IGNORECASE)


def unread_time(
    names: Sequence[str],
    sample: Sequence[Sequence[str]],
    roles: dict[str, int],
    chosen: Container[str],
) -> int | None:
    """The first column that plainly holds times, if none has that role and none was `chosen`."""
    if "time" in roles or "time" in chosen:
        return None
    for index, name in enumerate(names):
        # Long numbers may be ids, so they count only under a name that speaks of time.
        unix = _TIME_WORD.search(name) and mostly(_UNIX_TIME, sample, index)
        if index not in roles.values() and (unix or mostly(_DATE, sample, index)):
            return index
    return None


def guess_roles(
    path: Path, sample: Sequence[Sequence[str]], width: int, advice: str
) -> dict[str, int]:
    """Roles in an interaction file without a header, where only one reading is plausible."""
    kinds = [
        "time" if mostly(TIME, sample, i) else "rating" if mostly(NUMBER, sample, i) else "_"
        for i in range(2, width)
    ]
    counts_rows = [row[0] for row in sample] in (
        [str(n + start) for n in range(len(sample))] for start in (0, 1)
    )
    if kinds == ["rating", "rating"] and not counts_rows:
        kinds[1] = "time"
    elif kinds[:1] == ["_"] and not counts_rows:
        # An event's type, then its amount, as in Steam's purchase and play rows.
        kinds = ["_" if kind == "rating" else kind for kind in kinds]
    item_first = (_ASIN, _REVIEWER), (_SHORT_ASIN, _LONG_REVIEWER)
    if any(mostly(item, sample, 0) and mostly(user, sample, 1) for item, user in item_first):
        rest = "".join(f",{kind}" for kind in kinds)
        raise InputError(
            f"{path} has no header, and its first column looks like Amazon item ids "
            f"({sample[0][0]!r}), its second like reviewers. Pass --columns item,user{rest} if "
            f"so, or --columns user,item{rest} if users come first."
        )
    roles = {kind: index for index, kind in enumerate(kinds, 2) if kind != "_"}
    if len(roles) < len(kinds) - kinds.count("_") or (counts_rows and kinds[:1] == ["_"]):
        refuse_matrix(path, sample)
        raise InputError(
            f"{path} has {width} columns and no header, so their roles are unclear. {advice}"
        )
    return {"user": 0, "item": 1} | roles
