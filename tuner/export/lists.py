"""An export's lists as files: recommendations, which `evaluate` reads, and similar items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.errors import InputError
from tuner.export import format as export_format
from tuner.export.options import ListSettings, RecommendSettings, SimilarSettings
from tuner.outputs import check_output, whole

if TYPE_CHECKING:
    from tuner.export.recommender import Recommender


def write_lists(settings: RecommendSettings, say: Callable[[str], None]) -> dict[str, int]:
    """Returns the counts of users, of unknown users and items, and of rows."""
    model, files = _open(settings, settings.part, say, settings.users, settings.history)

    from tuner.data import write_recs

    users = None
    if settings.users:
        from tuner.data.side_files import read_users

        users = read_users(settings.users, model.users)
    request = model.request(users, settings.history, **files)
    items, scores = model.answer(request, settings.k, settings.part)
    write_recs(settings.out, replace(model.split, users=request.users), items, scores)
    for caution in model.cautions(request, settings.k):
        say(caution)
    return {
        "users": len(request.users),
        "unknown_users": int((request.rows < 0).sum()),
        "from_history": int(request.from_history.sum()),
        "unknown_items": len(request.unknown.get("history", ())),
        "rows": int((items >= 0).sum()),
    }


def write_similar(settings: SimilarSettings, say: Callable[[str], None]) -> dict[str, int]:
    """Returns the counts of items, of unknown ones among them, and of rows."""
    model, files = _open(settings, None, say, settings.items)

    from tuner.data.writing import _quoted, _write

    files["items"] = _items(settings.items, model, say)
    for name, given in files.items():
        if isinstance(given, dict):
            raise InputError(
                f"--{name} {getattr(settings, name)} has a user column, and similar items are the "
                "same for every user. Give one item id a line."
            )
    request, (items, scores) = model.neighbours(k=settings.k, **files)
    row, rank = (items >= 0).nonzero()
    suffixes = settings.out.suffixes
    asked, known = (_quoted(ids, ".csv" in suffixes) for ids in (request.users, model.items))
    with whole(settings.out) as part:
        columns = asked[row], known[items[row, rank]], scores[row, rank]
        _write(part, suffixes, ("item", "similar", "score"), columns)
    for caution in request.skipped():
        say(caution)
    unknown = len(request.unknown.get("items", ()))
    return {"items": len(request.users), "unknown_items": unknown, "rows": len(row)}


def _open(
    settings: ListSettings, part: str | None, say: Callable[[str], None], *others: Path | None
) -> tuple[Recommender, dict[str, Any]]:
    """The export, with `only` and `exclude`. Wrong input is refused before torch is imported."""
    about = export_format.read_about(settings.export)
    export_format.check_request(about, settings.k, part)
    given = [path for path in (*others, settings.only, settings.exclude) if path]
    for path in given:
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path.")
    check_output("--out", settings.out, [*map(Path, about["data"]["files"]), *given])

    from tuner.export.recommender import load

    model = load(settings.export)
    return model, {
        name: _items(getattr(settings, name), model, say) for name in ("only", "exclude")
    }


def _items(path: Path | None, model: Recommender, say: Callable[[str], None]) -> Any:
    if path is None:
        return None
    from tuner.export.reading import read_items

    if not (items := read_items(path, set(model.items))):
        say(f"Warning: {path} names no item.")
    return items
