"""Data in memory as Parquet files, which a search, a resume and an export can all read."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tuner.data.columns import INTERACTIONS, assign_roles, locate_named, parse_columns
from tuner.data.contents import unread_time
from tuner.data.options import LEAVE_ONE_OUT, MAX_ROWS, DataOptions
from tuner.data.times import no_times
from tuner.errors import InputError
from tuner.outputs import write_whole
from tuner.settings import resolve

Settings = dict[str, Any]
_SAMPLED_ROWS = 20


def frames_of(settings: Settings) -> dict[str, pd.DataFrame]:
    """A frame for each input that is not a path. The settings that this uses up are removed."""
    frames = {}
    data, groups, tail = (settings.get(name) for name in ("data", "groups", "tail"))
    if not _is_path(data):
        table = _table(data, settings)
        frames["data"] = _interactions(table, settings)
    if not _is_path(groups):
        frames["groups"] = _groups(groups)
    if not _is_path(tail):
        if not isinstance(tail, Iterable) or isinstance(tail, pd.DataFrame):
            raise InputError(f"tail is a {type(tail).__name__}. Give a path or a list of item ids.")
        items = tail.tolist() if hasattr(tail, "tolist") else list(tail)
        frames["tail"] = pd.DataFrame({"item": _text(pd.Series(items))})
    return frames


def save(frame: pd.DataFrame, name: str, folder: Path) -> tuple[Path, bool]:
    """The file, and whether it is new. It is named by its content, so it replaces nothing else."""
    try:
        content = frame.to_parquet(index=False)
        path = folder / f"{name}-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
        new = not path.exists()
        return write_whole(path, content), new
    except OSError as error:
        raise InputError(
            f"Cannot save the {name} in {folder}: {error.strerror}. Name another place with out=."
        ) from None


def saved_like(run: Settings, data: Any, columns: Any, folder: Path) -> Settings:
    """The `data` and `columns` with which new data is read under a run's settings."""
    if not _is_path(data):
        names = {str(name) for name in getattr(data, "columns", ())}
        theirs = parse_columns(run.get("columns")).values()
        # If the run's own data was a frame, its columns are those of the saved copy.
        fit = names and all(name in names for name in theirs if isinstance(name, str))
        settings = run | {"columns": columns or (run.get("columns") if fit else None)}
        table = _interactions(_table(data, settings), settings)
        data, columns = save(table, "data", folder)[0], settings.get("columns", "user=user")
    return {"data": data, "columns": resolve(DataOptions, {}, {"columns": columns}).columns}


def _is_path(value: Any) -> bool:
    return value is None or isinstance(value, str | os.PathLike)


def _table(data: Any, settings: Settings) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        levels = [name for name in data.index.names if name and name not in data.columns]
        return data.reset_index(levels) if levels else data
    if sparse.issparse(data) and data.ndim == 2:
        return _of_matrix(data)
    graphs = sys.modules.get("torch_geometric.data")  # whoever has a graph has imported it
    if graphs and isinstance(data, graphs.HeteroData):
        return _of_typed_graph(data, settings.pop("edge_type", None))
    if graphs and isinstance(data, graphs.Data):
        return _of_graph(data)
    raise InputError(
        f"data is a {type(data).__name__}. Give a path, a pandas frame, a SciPy sparse matrix of "
        "users by items, or a PyG Data or HeteroData."
    )


def _of_matrix(matrix: Any) -> pd.DataFrame:
    """Equal matrices give equal data, however they store their zeros and repeated entries."""
    entries = sparse.coo_array(matrix, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    frame = pd.DataFrame({"user": entries.row, "item": entries.col})
    return frame if (entries.data == 1).all() else frame.assign(rating=entries.data)


def _of_typed_graph(graph: Any, edge_type: Any) -> pd.DataFrame:
    between = [kind for kind in graph.edge_types if kind[0] != kind[2]]
    if edge_type is None:
        forward = [kind for kind in between if not kind[1].startswith("rev_")]
        fitting = [kind for kind in forward if kind[0] == "user"] or forward
    else:
        fitting = [kind for kind in between if edge_type in (kind, list(kind), kind[1])]
    if len(fitting) != 1:
        raise InputError(
            f"The graph has the edge types {graph.edge_types}, and exactly one must lead from "
            "users to items. Name it, as in edge_type=('user', 'rates', 'item')."
        )
    edges = _edges(graph[fitting[0]])
    backwards = fitting[0][2] == "user"
    return edges.rename(columns={"user": "item", "item": "user"}) if backwards else edges


def _of_graph(graph: Any) -> pd.DataFrame:
    edges = _edges(graph)
    if "num_users" not in graph:
        if edges["user"].isin(edges["item"]).any():
            raise InputError(
                "Some nodes of the graph have edges both in and out, so it is unclear which are "
                "users. If users come first, set graph.num_users; else give a HeteroData."
            )
        return edges
    ends, users = np.sort(edges[["user", "item"]].to_numpy(), axis=1), int(graph.num_users)
    if not ((ends[:, 0] < users) & (ends[:, 1] >= users)).all():
        raise InputError(
            f"With num_users = {users}, some edges do not join a user to an item. Number the "
            "users first and the items after them, or give a HeteroData."
        )
    return edges.assign(user=ends[:, 0], item=ends[:, 1] - users).drop_duplicates()


def _edges(store: Any) -> pd.DataFrame:
    """`edge_index`, with every attribute that has one number for each edge."""
    if "edge_index" not in store:
        raise InputError("The graph has no edge_index. Give it one, from users to items.")
    user, item = store.edge_index.numpy(force=True)
    columns = {
        name: value.numpy(force=True).ravel()
        for name, value in store.to_dict().items()
        if getattr(value, "shape", None) in ((len(user),), (len(user), 1))
        and hasattr(value, "numpy")
    }
    # PyG's MovieLens keeps its ratings there. With edge_label_index, they are of other edges.
    if "edge_label" in columns and "rating" not in columns and "edge_label_index" not in store:
        columns["rating"] = columns.pop("edge_label")
    return pd.DataFrame(columns | {"user": user, "item": item})


def _interactions(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Only the columns that have a role or that a setting names, so nothing else is copied."""
    columns = settings.pop("columns", None)
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"The data has {len(table):,} rows. Give 1 to {MAX_ROWS:,} interactions.")
    labels = list(table.columns)
    if isinstance(columns, Mapping):  # by position, since a label may be a number or hold a comma
        columns = {
            role: labels.index(label) + 1 if label in labels else label
            for role, label in columns.items()
        }
    given = {name: settings.get(name) for name in ("where", "weight")}
    options = resolve(DataOptions, given, {"columns": columns})
    header, source = [str(label) for label in labels], Path("the frame")
    sample = table.head(_SAMPLED_ROWS).astype("string").fillna("").to_numpy().tolist()
    chosen = parse_columns(options.columns)
    roles = assign_roles(source, INTERACTIONS, chosen, header, sample, len(header))
    by_time = (
        settings.get("split_by")
        or settings.get("split_at")
        or settings.get("split") == LEAVE_ONE_OUT
    )
    timed = unread_time(header, sample, roles, chosen)
    if timed is not None and by_time and settings.get("split_by") != "random":
        raise no_times(str(source), header[timed])
    if "label" in roles and table.iloc[:, roles["label"]].nunique() > 3:
        del roles["label"]  # no flag, so it would be ignored
    named = locate_named(source, options.named_columns, roles, header, len(header))
    for name in named.keys() & roles.keys():
        if named[name] != roles[name]:
            raise InputError(
                f"{options.named_columns[name]} names the frame's column {name!r}, but the {name} "
                f"is in {header[roles[name]]!r}. Rename the first."
            )
    if named:  # or one of them could be given a role by its name
        every = INTERACTIONS.roles + INTERACTIONS.by_name
        settings["columns"] = {role: role if role in roles else None for role in every}
    kept = {}
    for name, index in (roles | named).items():
        column = table.iloc[:, index].reset_index(drop=True)
        # As in a file, --where finds a flag by the word true or false.
        as_text = index in (roles["user"], roles["item"]) or (
            name not in roles and column.dtype.kind == "b"
        )
        kept[name] = _text(column) if as_text else _value(column)
    return pd.DataFrame(kept)


def _groups(groups: Any) -> pd.DataFrame:
    if isinstance(groups, Mapping | pd.Series):
        groups = pd.DataFrame(list(groups.items()), columns=["user", "group"])
    if not isinstance(groups, pd.DataFrame) or groups.shape[1] != 2:
        raise InputError(
            "groups must be a path, a dict or Series from user to group, or a frame with just the "
            "columns user and group."
        )
    return pd.DataFrame({str(name): _text(column) for name, column in groups.items()})


def _text(ids: pd.Series) -> pd.Series:
    """One missing value makes pandas hold whole numbers as floats; they are still 7, not 7.0."""
    if ids.dtype.kind == "f" and (ids.dropna() % 1 == 0).all():
        exact = 2 ** (np.finfo(getattr(ids.dtype, "numpy_dtype", ids.dtype)).nmant + 1)
        if (ids.abs() >= exact).any():
            raise InputError(
                f"The column {ids.name!r} holds ids as floats that are too long to be exact, "
                "which merges different ids. Read it as text."
            )
        ids = ids.astype("Int64")
    return ids.astype("string")


def _value(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    if column.dtype.kind in "iuf":
        return column
    return column.astype("Float32" if column.dtype.kind == "b" else "string")
