"""An export's lists as a file that `evaluate` reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.export import saved
from tuner.export.options import RecommendSettings
from tuner.outputs import check_output

if TYPE_CHECKING:
    import numpy as np


def write_lists(settings: RecommendSettings, say: Callable[[str], None]) -> dict[str, int]:
    """Returns the counts of users, of unknown ones among them, and of rows."""
    about, out = saved.read_about(settings.export), settings.out
    saved.check_request(about, settings.k, settings.part)
    inputs = [*(settings.export / name for name in saved.FILES), *map(Path, about["data"]["files"])]
    check_output("--out", out, filter(None, [*inputs, settings.users]))
    asked = _read_users(settings.users) if settings.users else None

    from tuner.data import write_recs
    from tuner.export.recommender import load

    model = load(settings.export)
    users = model.users if asked is None else asked
    items, scores = model.lists(users, settings.k, settings.part)
    write_recs(out, replace(model.split, users=users), items, scores)
    unknown = users[model.rows(users) < 0]
    for caution in model.cautions(users, settings.k):
        say(caution)
    return {"users": len(users), "unknown_users": len(unknown), "rows": int((items >= 0).sum())}


def _read_users(path: Path) -> np.ndarray:
    """The distinct ids, in the file's order."""
    import numpy as np

    from tuner.data.columns import Schema
    from tuner.data.reading import open_table

    with open_table(path, Schema(("user",), (), "A file of users has one id a line.")) as table:
        ids, codes = table.ids("user")
    users = ids[codes[np.sort(np.unique(codes, return_index=True)[1])]]
    return users[users != ""]
