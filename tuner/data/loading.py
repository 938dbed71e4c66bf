"""Read what `--data` names, filter and split it, and say what was done."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tuner.data import demo
from tuner.data.dividing import Cut, divide
from tuner.data.ids import positions, respelt
from tuner.data.interactions import Interactions, joined, pair_keys
from tuner.data.merging import Reading, read_interactions
from tuner.data.notes import (
    GENERATED,
    Files,
    held_out_notes,
    rating_range,
    reading_notes,
    time_notes,
    unused_times_note,
)
from tuner.data.options import DataOptions
from tuner.data.sources import find_files
from tuner.data.split import Split
from tuner.data.splitting import assemble, reunited, with_events_in_fingerprint
from tuner.data.times import no_times
from tuner.errors import InputError


@dataclass(frozen=True)
class Loaded:
    """`notes` are lines to print: what was read, inferred and dropped."""

    split: Split
    name: str
    notes: list[str]
    parts: tuple[Interactions, ...]  # train, validation and test, before anything was dropped
    late: bool  # whether some held-out users are not in train
    test_cut: Cut = np.inf

    @property
    def held_out(self) -> tuple[Interactions, Interactions]:
        """Validation and test, each with the weight of its events in its own period."""
        return self.parts[1].before(self.test_cut), self.parts[2].before(np.inf)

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


def _prepare(name: str, parts: Files, options: DataOptions) -> Loaded:
    notes = reading_notes(parts, options)
    sets = {part: pairs for part, (pairs, _) in parts.items()}
    if options.resplit:
        sets = {"all": joined(list(sets.values()))}
    first = next(iter(parts.values()))[1]
    dated = first.time_unit not in (None, "numbers")
    (train, val, test), cuts, how = division = divide(sets, options, dated, notes)
    split, counts = assemble(train, val, test, options.data_seed)
    if options.rules > 1:
        split = with_events_in_fingerprint(split)
    # A user is known to have those items, either by then or according to the train file.
    implied = train.time is not None or sets.keys() == {"train", "test"}
    masks = implied if options.mask_validation is None else options.mask_validation
    split = replace(split, mask_validation=masks)
    notes.append(
        f"Split ({how}): {split.train.nnz:,} train, {split.val.nnz:,} validation and "
        f"{split.test.nnz:,} test pairs; {split.train.shape[0]:,} users and "
        f"{split.train.shape[1]:,} items in train."
    )
    if options.rules > 1 and train.time is not None:
        notes += time_notes(division, split, options, dated)
    elif options.rules > 1 and "all" in sets:
        notes += unused_times_note(first)
    notes += held_out_notes("test", split.test.nnz, counts["test"])
    if options.validation:
        notes += held_out_notes("validation", split.val.nnz, counts["val"])
    for part, matrix in (("test", split.test), ("validation", split.val))[: 1 + options.validation]:
        if not matrix.nnz:
            raise InputError(
                f"{name} leaves no {part} pairs: users need items beyond those in train. "
                f"Check the columns and the split. {' '.join(notes)}"
            )
    late = any(each["unseen_users"] for each in counts.values())
    return Loaded(split, name, notes, (train, val, test), late, cuts[1])


def _facts(name: str, parts: Files, options: DataOptions) -> dict[str, Any]:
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
        "generated": readings[0].format == GENERATED,
        "users": len(users),
        "items": len(items),
        "interactions": interactions,
        "ratings": rating_range(sets),
        "dropped": dict(sum((Counter(reading.dropped) for reading in readings), Counter())),
        "merged": sum(reading.merged for reading in readings),
        "files": {
            part: asdict(reading) | {"interactions": len(pairs)}
            for part, (pairs, reading) in parts.items()
        },
        "notes": reading_notes(parts, options),
    }


def _read(options: DataOptions, with_val: bool, for_ratings: bool = False) -> tuple[str, Files]:
    files = find_files(options.data, options.rules)
    if files is None:
        if options.split_by not in (None, "random"):
            raise no_times(options.data)
        pairs = demo.generate(demo.parse_size(options.data), options.data_seed)
        reading = Reading(f"{options.data} (seed {options.data_seed})", GENERATED, len(pairs))
        return f"{options.data} ({GENERATED})", {"all": (pairs, reading)}
    parts: Files = {}
    for part, path in files.items():
        if part != "val" or with_val:
            cut = part == "all" or (part == "train" and options.validation and "val" not in files)
            cut = cut or options.resplit
            # A ready split is taken to be by time only if --split-by says so.
            timed = cut or (options.split_by is not None and options.rules > 1)
            asked = options if timed else options.model_copy(update={"split_by": "random"})
            pairs, reading = read_interactions(path, asked, for_ratings, "train" in parts, cut)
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
