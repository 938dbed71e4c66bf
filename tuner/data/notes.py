"""The lines that say what was read, inferred, dropped and left unmeasured."""

from pathlib import Path

import numpy as np

from tuner.data.dividing import Division
from tuner.data.ids import positions
from tuner.data.interactions import Interactions
from tuner.data.merging import Reading
from tuner.data.options import DataOptions
from tuner.data.sources import unread_files
from tuner.data.split import Split
from tuner.data.splitting import first_time
from tuner.data.times import show_time

GENERATED = "generated"
_PLACEHOLDERS = {"NULL", "null", "None", "NaN", "nan", "NA", "<NA>", "N/A", "n/a", "#N/A", "\\N"}
Files = dict[str, tuple[Interactions, Reading]]


def rating_range(sets: list[Interactions]) -> list[float] | None:
    ratings = [x.rating for x in sets if x.rating is not None and not np.isnan(x.rating).all()]
    if not ratings:
        return None
    return [float(str(min(map(np.nanmin, ratings)))), float(str(max(map(np.nanmax, ratings))))]


def reading_notes(parts: Files, options: DataOptions) -> list[str]:
    notes, last_layout = [], None
    for pairs, reading in parts.values():
        span = rating_range([pairs])
        ratings = f"ratings {span[0]:g} to {span[1]:g}" if span else "no ratings"
        verb = "Generated" if reading.format == GENERATED else "Read"
        notes.append(
            f"{verb} {reading.file}: {len(pairs):,} interactions of {len(pairs.users):,} users "
            f"with {len(pairs.items):,} items, {ratings}."
        )
        if reading.columns and (layout := _layout_note(reading)) != last_layout:
            notes.append(last_layout := layout)
        if reading.dropped:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in reading.dropped.items())
            notes.append(f"  Rows dropped: {counts}.")
        if reading.first_incomplete:
            notes.append(f"  First row that is incomplete: {reading.first_incomplete}.")
        if reading.merged_lines:
            notes.append(
                f"  Warning: {len(pairs.users) + reading.merged_lines:,} lines became "
                f"{len(pairs.users):,} users, as their first fields repeat. If the lines are "
                "baskets without a user, put each line's number in front."
            )
        if reading.disliked:
            notes.append(
                f"  Dropped {reading.disliked:,} pairs with a negative rating, as dislikes. "
                "--min-rating sets another threshold."
            )
        if pairs.rating is not None and (unrated := np.isnan(pairs.rating).sum()):
            notes.append(f"  Interactions without a rating, which count for ranking: {unrated:,}.")
        if pairs.time is not None and (untimed := np.isneginf(pairs.time).sum()):
            notes.append(f"  Interactions without a time, which count as the oldest: {untimed:,}.")
        if reading.merged:
            kept = "latest" if "time" in reading.columns else "mean"
            rule = f", keeping the {kept} rating" if span else ""
            if pairs.time is not None and options.rules > 1:
                rule = f", keeping its first time{' and rating' * bool(span)}"
            notes.append(f"  Rows merged: {reading.merged:,} that repeat a pair{rule}.")
    if unread := unread_files(options.data, (Path(each.file) for _, each in parts.values())):
        notes.append(f"  Not read: {', '.join(unread[:8])}{', ...' * (len(unread) > 8)}")
    return notes + _id_notes([pairs for pairs, _ in parts.values()])


def _id_notes(sets: list[Interactions]) -> list[str]:
    """Ids are taken as they are, so those that may be an export's accident are pointed out."""
    notes = []
    for role, ids in ("user", [x.users for x in sets]), ("item", [x.items for x in sets]):
        known = set(np.concatenate(ids).tolist())
        if missing := known & _PLACEHOLDERS:
            notes.append(
                f"  Warning: {min(missing)!r} counts as one {role}. If it means that the {role} is "
                "unknown, empty those fields."
            )
        if twins := [text for text in known if text.endswith(".0") and text[:-2] in known]:
            notes.append(
                f"  Warning: {min(twins)[:-2]!r} and {min(twins)!r} count as two {role}s. If they "
                "are one, write ids in one way."
            )
    return notes


def _layout_note(reading: Reading) -> str:
    units = {"time": f" ({reading.time_unit})"}
    roles = ", ".join(
        f"{role} = {name}{units.get(role, '')}" for role, name in reading.columns.items()
    )
    roles += f", weight = {reading.weight}" if reading.weight else ""
    ignored = f"; ignored: {', '.join(reading.ignored_columns)}" if reading.ignored_columns else ""
    return f"  Format: {reading.format}{'' if reading.header else ', no header'}; {roles}{ignored}."


def held_out_notes(part: str, pairs: int, counts: dict[str, int]) -> list[str]:
    notes = []
    if counts["unseen_users"]:
        notes.append(
            f"  Dropped {counts['unseen_user_pairs']:,} {part} pairs of "
            f"{counts['unseen_users']:,} users unseen in train."
        )
    if counts["overlap"]:
        earlier = "train or validation" if part == "test" else "train"
        notes.append(f"  Dropped {counts['overlap']:,} {part} pairs that are also in {earlier}.")
    if unseen := counts["unseen_item_pairs"]:
        notes.append(
            f"  {unseen / pairs:.1%} of {part} pairs ({unseen:,}) have an item unseen in train; "
            "they count as misses."
        )
    return notes


def unused_times_note(reading: Reading) -> list[str]:
    """For one file that is split at random."""
    if not (column := reading.columns.get("time") or reading.unread_time):
        return []
    flags = f"--columns 'time={column}' " * bool(reading.unread_time) + "--split-by global-time"
    return [
        f"  This split ignores the times in {column!r}. {flags} would tell how well a model "
        "predicts the future, and let it use trends."
    ]


def time_notes(division: Division, split: Split, options: DataOptions, dated: bool) -> list[str]:
    """For a split by time: its cuts, and the test events that no list can hit."""
    notes, starts = [], []
    train, *held = division.parts
    for name, part, cut in zip(("validation", "test"), held, division.cuts, strict=True):
        if part.time is None or not len(part):
            continue
        if options.split_by != "global-time":
            cut = first_time(False, part)
        elif np.isinf(cut):
            cut = first_time(True, part)
        if len(times := np.extract(np.isfinite(cut), cut)):
            first, last = (show_time(each, dated) for each in (times.min(), times.max()))
            when = f"at {first}" if first == last else f"between {first} and {last}"
            starts.append(f"{name} starts {when}")
        if part.users is not train.users and (early := _before_train(train, part, options)):
            notes.append(
                f"  Warning: {early:,} {name} pairs are older than pairs in train, so times leak "
                "into it. --resplit cuts the files by time."
            )
    whose = "Cuts" if options.split_by == "global-time" else "Cuts, for each user"
    cuts = [f"  {whose}: {', '.join(starts)}{' (UTC)' * dated}."] if starts else []
    return [*cuts, *notes, _unanswered(division, split)]


def _before_train(train: Interactions, held: Interactions, options: DataOptions) -> int:
    assert train.time is not None and held.time is not None
    ends = np.full(len(train.users) + 1, -np.inf)  # the last is for users that train lacks
    np.maximum.at(ends, train.user, train.time)
    if options.split_by == "global-time":
        ends[:] = ends.max()
    end = ends[positions(held.users, train.users)[held.user]]
    return int(((held.time < end) & np.isfinite(held.time)).sum())


def _unanswered(division: Division, split: Split) -> str:
    counts, catalogue = np.zeros(4, int), split.items[: split.train.shape[1]]
    for part in division.parts:
        tested = part is division.parts[2]
        later = (part if tested else part.before(division.cuts[1])).later
        events = np.bincount([] if later is None else later.pair, minlength=len(part)) + tested
        new_user = positions(part.users, split.users)[part.user] < 0
        new_item = positions(part.items, catalogue)[part.item] < 0
        counts += [events.sum(), events @ new_user, events @ new_item, events.sum() * (not tested)]
    total, (users, items, again) = counts[0], counts[1:] / max(counts[0], 1)
    repeated = f"; {again:.1%} repeat an earlier pair" * bool(again)
    return (
        f"  Of {total:,} test events, {users:.1%} come from users and {items:.1%} are on items "
        f"that are not in train{repeated}. No list can hit these."
    )
