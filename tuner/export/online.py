"""A request to the MLflow model: its fields, its limits and its answer. Needs no MLflow."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from tuner.errors import InputError, suggest
from tuner.export.format import check_request
from tuner.export.ids import as_ids
from tuner.export.recommender import Recommender
from tuner.export.request import ByRow

PER_USER = ("history", "only", "exclude")
FIELDS, PARAMS = ("user", "item", *PER_USER), ("k", "only", "exclude")
MOST_ROWS, MOST_IDS, MOST_LISTED = 100_000, 1_000_000, 2_000_000  # in one request


def check_names(fields: Iterable[Any], params: Iterable[Any]) -> None:
    for noun, names, known in ("field", fields, FIELDS), ("parameter", params, PARAMS):
        for name in sorted(map(str, set(names) - set(known))):
            advice = suggest(name, dict.fromkeys(known))
            raise InputError(f"There is no {noun} {name[:40]!r}. {advice}")


def answer(model: Recommender, asked: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
    """Lists for a column `user`, or similar items for a column `item`."""
    columns = {name: asked[name].tolist() for name in asked.columns}
    if ("user" in columns) == ("item" in columns):
        raise InputError("Give the field user for recommendations, or item for similar items.")
    key = "user" if "user" in columns else "item"
    if len(asked) == 1 and isinstance(columns[key][0], list):  # MLflow took columns for one row
        columns = {name: cells[0] for name, cells in columns.items()}
    own = {
        name: _cells(name, columns[name], len(columns[key])) for name in PER_USER if name in columns
    }
    common, k = {name: params.get(name) for name in ("only", "exclude")}, params.get("k")
    check_request(model.about, k, None)
    _check_size(len(columns[key]), k or model.about["length"], [*own.values(), common.values()])
    if any(each != each or isinstance(each, bool) for each in columns[key]):
        raise InputError(f"A row has no id in its field {key}. Give text or a number.")
    ids = as_ids(columns[key], key)
    if key == "item":
        for name in own:
            raise InputError(f"Similar items take no field {name}. Put only or exclude in params.")
        request, (items, scores) = model.neighbours(ids, k, **common)
        place = pd.Index(request.users).get_indexer(ids)
        items, scores, facts = items[place], scores[place], {"known": request.from_history[place]}
    else:
        request = model.request(ids, *map(own.get, PER_USER))
        for name, given in common.items():
            request.restrict(name, given)
        items, scores = model.answer(request, k)
        facts = {"known": request.rows >= 0, "skipped": request.unknown_in_history}
    listed = items >= 0
    lists = {
        "items": [model.items[row[kept]].tolist() for row, kept in zip(items, listed, strict=True)],
        "scores": [row[kept].tolist() for row, kept in zip(scores, listed, strict=True)],
    }
    return pd.DataFrame({key: ids} | facts | lists)


def _cells(name: str, cells: list[Any], rows: int) -> ByRow:
    found = ByRow()
    for cell in cells:
        absent = cell is None or (isinstance(cell, float) and cell != cell)
        if len(cells) != rows or not (absent or isinstance(cell, list | tuple | np.ndarray)):
            raise InputError(
                f"{name} is {cell!r:.60} in a row, and must be a list of items for each user"
                + ("." if name == "history" else ". For every user, put it in params.")
            )
        found.append(None if absent else cell if type(cell) is list else list(cell))
    return found


def _check_size(rows: int, k: int, columns: Iterable[Iterable[Sized | None]]) -> None:
    ids = sum(len(cell) for cells in columns for cell in cells if cell is not None)
    for count, noun, limit in (
        (rows, "rows", MOST_ROWS),
        (ids, "items in history, only and exclude", MOST_IDS),
        (rows * k, "items to list", MOST_LISTED),
    ):
        if count > limit:
            raise InputError(
                f"The request has {count:,} {noun}, and the limit is {limit:,}. Send several "
                "requests, or use `tuner recommend`."
            )
