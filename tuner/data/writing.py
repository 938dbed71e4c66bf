"""Splits and recommendation lists as delimited files that the readers here take back."""

import gzip
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tuner.data.split import Split
from tuner.errors import InputError

_BLOCK_ROWS = 200_000
_PLAIN_ID = re.compile(r"[\w-]*\d[\w-]*")
_NEEDS_QUOTES = re.compile('[\t,"]')
_FORMULA = re.compile(r"[=@]|[-+](?![\d.]*$)")


def write_split(split: Split, folder: str | Path) -> list[Path]:
    """Write train.tsv, val.tsv (unless empty) and test.tsv: user, item and any rating."""
    folder = Path(folder)
    parts = {"train.tsv": split.train, "val.tsv": split.val, "test.tsv": split.test}
    with _writing(folder):
        for name in parts:
            if (folder / name).exists():
                raise InputError(f"{folder / name} already exists. Choose another folder.")
        users, items = _quoted(split.users), _quoted(split.items)
        for name, matrix in parts.items():
            if matrix.nnz:
                pairs = matrix.tocoo()
                columns = [users[pairs.row], items[pairs.col], pairs.data]
                # Other systems expect no header, so add one only if the first row may pass for it.
                plain = all(_PLAIN_ID.fullmatch(column[0]) for column in columns[:2])
                width = 2 + split.has_ratings
                header = None if plain else ("user", "item", "rating")[:width]
                _write(folder / name, header, columns[:width])
    return [folder / name for name, matrix in parts.items() if matrix.nnz]


def write_recs(path: str | Path, split: Split, items: np.ndarray, scores: np.ndarray) -> None:
    """Write [users, k] lists in rank order, skipping -1. `.csv` gives commas and `.gz` gzip."""
    user, rank = np.nonzero(items >= 0)
    for_spreadsheet = ".csv" in Path(path).suffixes
    columns = [
        _quoted(split.users, for_spreadsheet)[user],
        _quoted(split.items, for_spreadsheet)[items[user, rank]],
        scores[user, rank],
    ]
    with _writing(Path(path)):
        _write(Path(path), ("user", "item", "score"), columns)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _quoted(ids: np.ndarray, for_spreadsheet: bool = False) -> np.ndarray:
    texts = list(map(str, ids.tolist()))
    if for_spreadsheet:
        # After a space a formula is text, and the readers here trim the space.
        texts = [f" {x}" if _FORMULA.match(x) else x for x in texts]
    quoted = ['"' + x.replace('"', '""') + '"' if _NEEDS_QUOTES.search(x) else x for x in texts]
    return np.array(quoted, object)


def _write(path: Path, header: Sequence[str] | None, columns: Sequence[np.ndarray]) -> None:
    separator = "," if ".csv" in path.suffixes else "\t"
    path.parent.mkdir(parents=True, exist_ok=True)
    opener = gzip.open if path.suffix == ".gz" else open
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
