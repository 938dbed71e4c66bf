"""The benchmark's data sets, each split once and saved in the forms that the systems read."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import csv

from tuner.data import DataOptions, Split, demo, load

REAL = {
    "ml-100k": "ml-100k/u.data",
    "Men": "amazon-men",
    "LastFM": "lastfm-hetrec/user_artists.dat",
    "Gowalla": "gowalla",
    "Book": "amazon-book-test-part/test.txt",
}
GENERATED = {"1M": 1_000_000, "10M": 10_000_000, "quick": 10_000}


@dataclass(frozen=True)
class Prepared:
    source: Path  # as a user would give it
    folder: Path
    split: Split


def prepare(name: str, data: Path | None, folder: Path) -> Prepared:
    folder.mkdir()
    if name in GENERATED:
        source = _generate(GENERATED[name], folder / "generated.csv")
    else:
        source = (data / REAL[name]).resolve()
    split = load(DataOptions(data=source)).split
    (folder / "split.pickle").write_bytes(pickle.dumps(split))
    _write_for_peers(split, folder)
    return Prepared(source, folder, split)


def _generate(size: int, path: Path) -> Path:
    """The demo data as a shop would export it: text ids, ratings and times, in no order."""
    pairs, rng = demo.generate(size, 0), np.random.default_rng(0)
    order = rng.permutation(size)
    columns = {
        "user_id": pyarrow.array(pairs.users).take(pairs.user[order]),
        "item_id": pyarrow.array(pairs.items).take(pairs.item[order]),
        "rating": pairs.rating[order],
        "timestamp": rng.integers(1_500_000_000, 1_700_000_000, size),
    }
    return _write(columns, path, ",")


def _write_for_peers(split: Split, folder: Path) -> None:
    """Held-out items unseen in train are dropped, or RecBole would make them nodes.

    A user who is left with none gets item 0, so that peers rank the same users as we do. No
    accuracy that a peer computes is reported.
    """
    for name, matrix in {"train": split.train, "validation": split.val, "test": split.test}.items():
        known = matrix[:, : split.train.shape[1]].tocoo()
        emptied = np.setdiff1d(np.flatnonzero(np.diff(matrix.indptr)), known.row)
        users, items = np.r_[known.row, emptied], np.r_[known.col, 0 * emptied]
        ratings = np.r_[known.data, np.ones(len(emptied), np.float32)]
        np.savez(folder / name, pairs=np.c_[users, items].astype(np.int64), ratings=ratings)
        _write({"user_id": users, "item_id": items}, folder / f"{name}.tsv", "\t")


def _write(columns: dict[str, object], path: Path, separator: str) -> Path:
    options = csv.WriteOptions(delimiter=separator, quoting_style="none", quoting_header="none")
    csv.write_csv(pyarrow.table(columns), path, options)
    return path
