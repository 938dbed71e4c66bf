"""Splits and recommendation lists as delimited files that the readers here take back."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array

from tuner.data.ids import positions
from tuner.data.interactions import Interactions, pair_keys
from tuner.data.layouts import are_stars
from tuner.data.split import Split
from tuner.data.times import are_unix_seconds
from tuner.errors import InputError
from tuner.outputs import staged, whole

_BLOCK_ROWS = 200_000
_PLAIN_ID = re.compile(r"[\w-]*\d[\w-]*")
_NEEDS_QUOTES = re.compile('[\t,"]')
_FORMULA = re.compile(r"[=@]|[-+](?![\d.]*$)")


def write_split(split: Split, folder: str | Path, held: Sequence[Interactions] = ()) -> list[Path]:
    """Write train.tsv, val.tsv (unless empty) and test.tsv: user, item, rating, time, weight.

    A `Split` has only train's times and weights; `held` gives those of validation and test.
    """
    folder = Path(folder)
    # Train comes last, as without it a folder is no split.
    parts = {"test.tsv": split.test, "val.tsv": split.val, "train.tsv": split.train}
    for name in reversed(parts):
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists. Choose another folder.")
    parts = {name: matrix for name, matrix in parts.items() if matrix.nnz}
    users, items = _quoted(split.users), _quoted(split.items)
    sources = dict(zip(("val.tsv", "test.tsv"), held, strict=False))
    weighted = split.weights is not None or any((each.weights != 1).any() for each in held)
    with staged(folder, *parts) as scratch:
        for name, matrix in parts.items():
            pairs = matrix.tocoo()
            times, weights = (split.times, split.weights) if name == "train.tsv" else (None, None)
            if name in sources and (weighted or split.times is not None):
                times, weights = _looked_up(sources[name], split, pairs)
            columns = {"user": users[pairs.row], "item": items[pairs.col]}
            # Other systems expect no header, so add one only if the file may be misread without.
            plain = all(_PLAIN_ID.fullmatch(column[0]) for column in columns.values())
            plain = plain and not np.isnan(pairs.data).any()
            plain = plain and not are_stars(users, items[: split.train.shape[1]])
            if split.has_ratings:
                columns["rating"] = pairs.data
            if times is not None:
                columns["time"], plain = _time_texts(times), plain and are_unix_seconds(times)
            if weighted and (weights is not None or name == "train.tsv"):
                columns["event_weight"] = np.ones_like(pairs.data) if weights is None else weights
                plain = False
            _write(scratch / name, [], None if plain else list(columns), list(columns.values()))
    return [folder / name for name in reversed(parts)]


def _looked_up(
    source: Interactions, split: Split, pairs: coo_array
) -> tuple[np.ndarray | None, np.ndarray]:
    """The times and weights that `source` has for a matrix's entries."""
    rows, columns = positions(split.users, source.users), positions(split.items, source.items)
    keys = pair_keys(source.user, source.item)
    at = np.searchsorted(keys, pair_keys(rows[pairs.row], columns[pairs.col]))
    return None if source.time is None else source.time[at], source.weights[at].astype(np.float32)


def _time_texts(times: np.ndarray) -> np.ndarray:
    distinct, index = np.unique(times, return_inverse=True)
    texts = ["" if time == -np.inf else repr(time).removesuffix(".0") for time in distinct.tolist()]
    return np.array(texts, object)[index]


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
