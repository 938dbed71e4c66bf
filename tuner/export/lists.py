"""An export's lists as a file that `evaluate` reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tuner.export import format as export_format
from tuner.export.options import RecommendSettings
from tuner.outputs import check_output


def write_lists(settings: RecommendSettings, say: Callable[[str], None]) -> dict[str, int]:
    """Returns the counts of users, of unknown ones among them, and of rows."""
    about, out = export_format.read_about(settings.export), settings.out
    export_format.check_request(about, settings.k, settings.part)
    inputs = map(Path, about["data"]["files"])
    check_output("--out", out, filter(None, [*inputs, settings.users]))

    from tuner.data import write_recs
    from tuner.export.recommender import load

    model = load(settings.export)
    users = model.users
    if settings.users:
        from tuner.data.side_files import read_users

        users = read_users(settings.users, model.users)
    items, scores = model.lists(users, settings.k, settings.part)
    write_recs(out, replace(model.split, users=users), items, scores)
    unknown = users[model.rows(users) < 0]
    for caution in model.cautions(users, settings.k):
        say(caution)
    return {"users": len(users), "unknown_users": len(unknown), "rows": int((items >= 0).sum())}
