"""The rules that have been corrected since a stored run was made. Such a run keeps its own."""

import re
from collections.abc import Mapping
from typing import Any

from tuner.results.goal import Goal, Values
from tuner_metrics import parse_metric


def predated(record: Mapping[str, Any], goal: Goal) -> list[str]:
    """A line for each correction that may bear on the run with this settings.json."""
    settings = record["settings"]
    if settings["rules"] > 1:
        return []
    # Format 1 kept no notes, so any file that it read may have been affected.
    notes = "\n".join(record["data"].get("notes", ()))
    from_file = "(generated)" not in record["data"]["name"]
    unknown = from_file and not notes
    plugin = any(".py:" in space["source"] for space in record["models"].values())
    kept = {
        "a repeated pair has its latest time and rating, so held-out parts hold earlier purchases "
        "and accuracy is overstated": "Rows merged" in notes
        and re.search("by time|latest tenth", notes),
        "rows labelled 0 and negative ratings count as positives": unknown
        or re.search(r"ratings -|ratings 0 to 1\.|ignored: .*(label|click|like)", notes, re.I),
        "rows without a rating are dropped": unknown or "user, item or rating" in notes,
        "a dev file is not read as validation": unknown or re.search("as given.*tenth", notes),
        "the first ids of the tail file may be taken for a title": settings["tail"],
        "ids written 7 and 7.0 do not match across files": "count as two" in notes
        or "are not in train" in notes,
        "a plug-in's dropout stays on at evaluation": plugin,
        "cached work counts for no seconds": "seconds" in goal.named,
        "validation and test are unlike experiments, and a gap between groups that is chance "
        "counts like a real one": goal.compares_groups,
        "a constraint is judged by its estimate, with no margin": any(
            parse_metric(each.measured).held_out for each in goal.constraints
        ),
        "hypervolume measures minimised objectives from 1 or more": not all(goal.maximise),
    }
    return [
        f"This run predates a correction. In it, as in version 0.1.0, {rule}."
        for rule, applies in kept.items()
        if applies
    ]


def first_reference(goal: Goal, baseline: Values) -> tuple[float, ...]:
    """The reference point for hypervolume under rules 1."""
    twice = [2 * baseline.get(name, 0) for name in goal.objectives]
    return tuple(
        min(0.0, far) if maximise else max(1.0, far) if name != "seconds" else 3600
        for name, maximise, far in zip(goal.objectives, goal.maximise, twice, strict=True)
    )
