"""Read what `--data` names, filter and split it, and say what was done."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tuner.data import demo
from tuner.data.filters import apply_filters
from tuner.data.ids import positions, respelt
from tuner.data.interactions import Interactions, joined, pair_keys
from tuner.data.merging import Reading, read_interactions
from tuner.data.options import LEAVE_ONE_OUT, DataOptions, parse_shares
from tuner.data.sources import find_files, unread_files
from tuner.data.split import Split
from tuner.data.splitting import (
    assemble,
    first_time,
    hold_out_validation,
    leave_one_out,
    reunited,
    split_at_moments,
    split_per_user,
)
from tuner.data.times import no_times
from tuner.errors import InputError

USUAL_SHARE = 0.25  # of the train file of an 80/20 split, to match its test file
_GENERATED = "generated"
_PLACEHOLDERS = {"NULL", "null", "None", "NaN", "nan", "NA", "<NA>", "N/A", "n/a", "#N/A", "\\N"}
_Parts = dict[str, tuple[Interactions, Reading]]


@dataclass(frozen=True)
class Loaded:
    """`notes` are lines to print: what was read, inferred and dropped."""

    split: Split
    name: str
    notes: list[str]
    parts: tuple[Interactions, ...]  # train, validation and test, before anything was dropped
    late: bool  # whether some held-out users are not in train
    test_cut: np.ndarray | float = np.inf  # the time at which test begins, for all or each user

    def whole(self, seed: int) -> Split:
        """All of the data as train."""
        parts = [part.before(np.inf) for part in self.parts]
        return _filled(reunited(self.split, parts, seed, tested=False))

    def through_validation(self, seed: int) -> Split:
        """Train and validation as train, with the same test pairs."""
        parts = [part.before(self.test_cut) for part in self.parts[:2]]
        return _filled(reunited(self.split, parts, seed, tested=True))


def load(options: DataOptions, for_ratings: bool = False) -> Loaded:
    """`for_ratings` keeps dislikes and drops rows without a rating; ranking does the reverse."""
    loaded = _prepare(*_read(options, _reads_val(options), for_ratings), options)
    return replace(loaded, split=_filled(loaded.split))


def _reads_val(options: DataOptions) -> bool:
    return options.validation or options.resplit


def _filled(split: Split) -> Split:
    """Unrated pairs get train's mean rating, since a model may weigh pairs by theirs."""
    rated = split.train.data[~np.isnan(split.train.data)]
    for matrix in split.train, split.val, split.test:
        if (unrated := np.isnan(matrix.data)).any():
            matrix.data[unrated] = rated.mean(dtype=float) if len(rated) else 1
    return split


def describe(options: DataOptions) -> dict[str, Any]:
    """The data as read, before any split. `notes` says the same in lines to print."""
    return _facts(*_read(options, with_val=True), options)


def describe_and_load(options: DataOptions) -> tuple[dict[str, Any], Loaded]:
    """Both, from one reading. Unrated pairs stay NaN, so that they are written as such."""
    name, parts = _read(options, with_val=True)
    used = {part: each for part, each in parts.items() if _reads_val(options) or part != "val"}
    return _facts(name, parts, options), _prepare(name, used, options)


def _prepare(name: str, parts: _Parts, options: DataOptions) -> Loaded:
    notes = _reading_notes(parts, options)
    sets = {part: pairs for part, (pairs, _) in parts.items()}
    if options.resplit:
        sets = {"all": joined(list(sets.values()))}
    train, val, test, test_cut, how = _divide(apply_filters(sets, options, notes), options)
    split, counts = assemble(train, val, test, options.data_seed)
    # A user is known to have those items, either by then or according to the train file.
    implied = train.time is not None or sets.keys() == {"train", "test"}
    masks = implied if options.mask_validation is None else options.mask_validation
    split = replace(split, mask_validation=masks)
    notes.append(
        f"Split ({how}): {split.train.nnz:,} train, {split.val.nnz:,} validation and "
        f"{split.test.nnz:,} test pairs; {split.train.shape[0]:,} users and "
        f"{split.train.shape[1]:,} items in train."
    )
    notes += _held_out_notes("test", split.test.nnz, counts["test"])
    if options.validation:
        notes += _held_out_notes("validation", split.val.nnz, counts["val"])
    for part, matrix in (("test", split.test), ("validation", split.val))[: 1 + options.validation]:
        if not matrix.nnz:
            raise InputError(
                f"{name} leaves no {part} pairs: users need items beyond those in train. "
                f"Check the columns and the split. {' '.join(notes)}"
            )
    late = any(each["unseen_users"] for each in counts.values())
    return Loaded(split, name, notes, (train, val, test), late, test_cut)


def _facts(name: str, parts: _Parts, options: DataOptions) -> dict[str, Any]:
    sets = [pairs for pairs, _ in parts.values()]
    users = np.array(list({user for pairs in sets for user in pairs.users}), object)
    items = np.array(list({item for pairs in sets for item in pairs.items}), object)
    interactions = len(sets[0])
    if len(sets) > 1:
        keys = [
            pair_keys(positions(x.users, users)[x.user], positions(x.items, items)[x.item])
            for x in sets
        ]
        interactions = 1 + int(np.count_nonzero(np.diff(np.sort(np.concatenate(keys)))))
    readings = [reading for _, reading in parts.values()]
    return {
        "name": name,
        "generated": readings[0].format == _GENERATED,
        "users": len(users),
        "items": len(items),
        "interactions": interactions,
        "ratings": _rating_range(sets),
        "dropped": dict(sum((Counter(reading.dropped) for reading in readings), Counter())),
        "merged": sum(reading.merged for reading in readings),
        "files": {
            part: asdict(reading) | {"interactions": len(pairs)}
            for part, (pairs, reading) in parts.items()
        },
        "notes": _reading_notes(parts, options),
    }


def _read(options: DataOptions, with_val: bool, for_ratings: bool = False) -> tuple[str, _Parts]:
    files = find_files(options.data, options.rules)
    if files is None:
        if options.split_by not in (None, "random"):
            raise no_times(options.data)
        pairs = demo.generate(demo.parse_size(options.data), options.data_seed)
        reading = Reading(f"{options.data} (seed {options.data_seed})", _GENERATED, len(pairs))
        return f"{options.data} ({_GENERATED})", {"all": (pairs, reading)}
    parts: _Parts = {}
    for part, path in files.items():
        if part != "val" or with_val:
            # Times are read only from a file that will be cut.
            cut = part == "all" or (part == "train" and options.validation and "val" not in files)
            cut = cut or options.resplit
            asked = options if cut else options.model_copy(update={"split_by": "random"})
            pairs, reading = read_interactions(path, asked, for_ratings)
            if "train" in parts and options.rules > 1:
                train = parts["train"][0]
                users, items = respelt(pairs.users, train.users), respelt(pairs.items, train.items)
                pairs = replace(pairs, users=users, items=items)
            parts[part] = pairs, reading
        if part == "train":
            # Held-out files are often too short to show their layout.
            layout = "lists" if parts[part][1].format == "adjacency lists" else "rows"
            options = options.model_copy(update={"layout": layout})
    return Path(options.data).expanduser().resolve().name, parts


def _divide(
    parts: dict[str, Interactions], options: DataOptions
) -> tuple[Interactions, Interactions, Interactions, np.ndarray | float, str]:
    at_one_moment = options.split_by == "global-time"
    if "all" in parts:
        pairs, has_val = parts["all"], True
        if options.split == LEAVE_ONE_OUT:
            train, val, test = leave_one_out(pairs, options.validation, options.data_seed)
        else:
            _, val_share, test_share = parse_shares(options.split)
            shares, has_val = (val_share * options.validation, test_share), val_share > 0
            if at_one_moment:
                train, val, test = split_at_moments(pairs, *shares)
            else:
                train, val, test = split_per_user(pairs, *shares, options.data_seed)
        cuts = [first_time(at_one_moment, *held) for held in ((val, test), (test,))]
        per_user = (
            f"per user {'at random' if pairs.time is None else 'by time'}, seed {options.data_seed}"
        )
        how = f"{options.split} {'of all pairs by time' if at_one_moment else per_user}"
    else:
        train, test = parts["train"], _like_train(parts, "test")
        has_val, cuts = "val" in parts, [np.inf, np.inf]
        val = _like_train(parts, "val") if has_val else train.where(np.zeros(len(train), bool))
        sizes_val = not has_val and options.split.count("/") == 1
        unused = options.split != DataOptions().split and options.rules > 1 and not sizes_val
        how = "as given, not by --split" if unused else "as given"
        if options.split_by and train.time is None:
            how += ", not by --split-by"
    if not options.validation:
        how += ", without validation"
    elif not has_val:
        share = _validation_share(options)
        latest = "" if train.time is None else "the latest "
        how += f", {latest}{share:.0%} of train as validation"
        train, val = hold_out_validation(train, share, options.data_seed, at_one_moment)
        cuts[0] = np.minimum(cuts[1], first_time(at_one_moment, val))
    return train.before(cuts[0]), val, test, cuts[1], how


def _validation_share(options: DataOptions) -> float:
    """Of train. A user's nDCG grows with their held-out items, so validation is as large as test.

    The test file may change no choice, so its share is that of `--split 90/10`, or the usual fifth.
    """
    if options.rules == 1:
        return 0.1
    train, val, test = parse_shares("80/20" if options.split == LEAVE_ONE_OUT else options.split)
    return USUAL_SHARE if val else min(test / train, 0.5)


def _like_train(parts: dict[str, Interactions], part: str) -> Interactions:
    """Train alone decides whether the data has ratings."""
    if parts["train"].rating is None:
        return replace(parts[part], rating=None)
    if parts[part].rating is None:
        raise InputError(
            f"The train file has ratings and the {part} file has none. "
            "Add them, or pass --columns rating= to ignore ratings."
        )
    return parts[part]


def _rating_range(sets: list[Interactions]) -> list[float] | None:
    ratings = [x.rating for x in sets if x.rating is not None and not np.isnan(x.rating).all()]
    if not ratings:
        return None
    return [float(str(min(map(np.nanmin, ratings)))), float(str(max(map(np.nanmax, ratings))))]


def _reading_notes(parts: _Parts, options: DataOptions) -> list[str]:
    notes, last_layout = [], None
    for pairs, reading in parts.values():
        span = _rating_range([pairs])
        ratings = f"ratings {span[0]:g} to {span[1]:g}" if span else "no ratings"
        verb = "Generated" if reading.format == _GENERATED else "Read"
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
    roles = ", ".join(f"{role} = {name}" for role, name in reading.columns.items())
    roles += f" ({reading.time_unit})" if reading.time_unit else ""
    ignored = f"; ignored: {', '.join(reading.ignored_columns)}" if reading.ignored_columns else ""
    return f"  Format: {reading.format}{'' if reading.header else ', no header'}; {roles}{ignored}."


def _held_out_notes(part: str, pairs: int, counts: dict[str, int]) -> list[str]:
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
