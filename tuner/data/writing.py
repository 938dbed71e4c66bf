"""Splits and recommendation lists as delimited files that the readers here take back."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tuner.data.split import Split
from tuner.errors import InputError
from tuner.outputs import staged, whole

_BLOCK_ROWS = 200_000
_PLAIN_ID = re.compile(r"[\w-]*\d[\w-]*")
_NEEDS_QUOTES = re.compile('[\t,"]')
_FORMULA = re.compile(r"[=@]|[-+](?![\d.]*$)")


def write_split(split: Split, folder: str | Path) -> list[Path]:
    """Write train.tsv, val.tsv (unless empty) and test.tsv: user, item and any rating."""
    folder = Path(folder)
    # Train comes last, as without it a folder is no split.
    parts = {"test.tsv": split.test, "val.tsv": split.val, "train.tsv": split.train}
    for name in reversed(parts):
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists. Choose another folder.")
    parts = {name: matrix for name, matrix in parts.items() if matrix.nnz}
    users, items = _quoted(split.users), _quoted(split.items)
    with staged(folder, *parts) as scratch:
        for name, matrix in parts.items():
            pairs = matrix.tocoo()
            columns = [users[pairs.row], items[pairs.col], pairs.data]
            # Other systems expect no header, so add one only if the file may be misread without.
            plain = all(_PLAIN_ID.fullmatch(column[0]) for column in columns[:2])
            plain, width = plain and not np.isnan(pairs.data).any(), 2 + split.has_ratings
            header = None if plain else ("user", "item", "rating")[:width]
            _write(scratch / name, [], header, columns[:width])
    return [folder / name for name in reversed(parts)]


def write_recs(path: str | Path, split: Split, items: np.ndarray, scores: np.ndarray) -> None:
    """Write [users, k] lists in rank order, skipping -1. `.csv` gives commas and `.gz` gzip."""
    user, rank = np.nonzero(items >= 0)
    for_spreadsheet = ".csv" in Path(path).suffixes
    columns = [
        _quoted(split.users, for_spreadsheet)[user],
        _quoted(split.items, for_spreadsheet)[items[user, rank]],
        scores[user, rank],
    ]
    with whole(Path(path)) as part:
        _write(part, Path(path).suffixes, ("user", "item", "score"), columns)


def _quoted(ids: np.ndarray, for_spreadsheet: bool = False) -> np.ndarray:
    texts = list(map(str, ids.tolist()))
    if for_spreadsheet:
        # After a space a formula is text, and the readers here trim the space.
        texts = [f" {x}" if _FORMULA.match(x) else x for x in texts]
    quoted = ['"' + x.replace('"', '""') + '"' if _NEEDS_QUOTES.search(x) else x for x in texts]
    return np.array(quoted, object)


def _write(
    path: Path, suffixes: list[str], header: Sequence[str] | None, columns: Sequence[np.ndarray]
) -> None:
    separator = "," if ".csv" in suffixes else "\t"
    opener = gzip.open if suffixes[-1:] == [".gz"] else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        if header:
            file.write(separator.join(header) + "\n")
        for start in range(0, len(columns[0]), _BLOCK_ROWS):
            block = [_texts(column[start : start + _BLOCK_ROWS]) for column in columns]
            file.write("\n".join(map(separator.join, zip(*block, strict=True))) + "\n")


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype == object:
        return values.tolist()
    # NumPy prints the shortest text that reads back exactly, but slowly, so once for each value.
    if values.dtype == np.float32 and len(np.unique(values[:2000])) > 1000:
        return ("%.9g " * len(values) % tuple(values.tolist())).split()  # as exact, if longer
    distinct, index = np.unique(values, return_inverse=True)
    return distinct.astype(str).astype(object)[index].tolist()
