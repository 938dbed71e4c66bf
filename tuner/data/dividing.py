"""Filter what was read and divide it into train, validation and test, as the options say."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from tuner.data.expressions import parse_moments
from tuner.data.filters import keep_core, keep_rated
from tuner.data.interactions import Interactions
from tuner.data.options import LEAVE_ONE_OUT, SHARES, DataOptions, parse_shares
from tuner.data.splitting import (
    Parts,
    first_time,
    hold_out_validation,
    leave_one_out,
    split_at,
    split_at_moments,
    split_per_user,
)
from tuner.data.times import in_seconds, show_time
from tuner.errors import InputError

USUAL_SHARE = 0.25  # of the train file of an 80/20 split, to match its test file

Cut = np.ndarray | float  # the time at which a part starts, for each user or for all


class Division(NamedTuple):
    """Only train's weights are complete, since the others' depend on what is fitted."""

    parts: Parts
    cuts: tuple[Cut, Cut]  # infinite before a part that was given as a file
    how: str


def divide(
    sets: dict[str, Interactions], options: DataOptions, dated: bool, notes: list[str]
) -> Division:
    """`dated` says that times are Unix seconds. The filters add to `notes`."""
    source = "all" if "all" in sets else "train"
    at_one_moment = options.split_by == "global-time"
    # Events after a cut must not decide who is in train, nor must a test file.
    core_last = at_one_moment and options.rules > 1
    pairs = keep_rated(sets[source], source, options, notes)
    pairs = pairs if core_last else keep_core(pairs, source, options, notes)
    given = {
        name: keep_rated(x, name, options, notes) for name, x in sets.items() if name != source
    }
    if options.split_at and given:
        raise InputError(
            f"--split-at {options.split_at}: {options.data} is already split. Add --resplit to "
            "join its files and cut them there, or leave the flag out."
        )
    if options.rules > 1 and pairs.time is not None and "val" not in given:
        _refuse_equal_times(pairs.time, options, dated)
    if given:
        (train, val, test), cuts, how = _as_given(pairs, given, options)
    elif options.split_at:
        (train, val, test), cuts, how = _at_moments(pairs, options, dated)
    else:
        (train, val, test), cuts, how = _by_shares(pairs, options)
    if not options.validation:
        how += ", without validation"
    elif "val" not in given and (given or _no_share(options)):
        share = _validation_share(options)
        latest = "" if train.time is None else "the latest "
        how += f", {latest}{share:.0%} of train as validation"
        train, val = hold_out_validation(train, share, options.data_seed, at_one_moment)
        cuts = np.minimum(cuts[1], first_time(at_one_moment, val)), cuts[1]
    train = train.before(cuts[0])
    train = keep_core(train, "past", options, notes) if core_last else train
    return Division((train, val, test), cuts, how)


def _no_share(options: DataOptions) -> bool:
    return options.split != LEAVE_ONE_OUT and parse_shares(options.split)[1] == 0


def _by_shares(pairs: Interactions, options: DataOptions) -> Division:
    at_one_moment, seed = options.split_by == "global-time", options.data_seed
    if options.split == LEAVE_ONE_OUT:
        parts = leave_one_out(pairs, options.validation, seed)
    else:
        _, val, test = parse_shares(options.split)
        shares = val * options.validation, test
        parts = (
            split_at_moments(pairs, *shares)
            if at_one_moment
            else split_per_user(pairs, *shares, seed)
        )
    per_user = f"per user {'at random' if pairs.time is None else 'by time'}, seed {seed}"
    cuts = first_time(at_one_moment, *parts[1:]), first_time(at_one_moment, parts[2])
    return Division(
        parts, cuts, f"{options.split} {'of all pairs by time' if at_one_moment else per_user}"
    )


def _at_moments(pairs: Interactions, options: DataOptions, dated: bool) -> Division:
    assert options.split_at and pairs.time is not None
    moments, timed = parse_moments(options.split_at), pairs.time[np.isfinite(pairs.time)]
    span = f"from {show_time(timed.min(), dated)} to {show_time(timed.max(), dated)}"
    if isinstance(moments[0], datetime) and not dated:
        raise InputError(
            f"--split-at {options.split_at} gives dates, and the times in {options.data} are "
            f"numbers {span} that are no Unix times. Give two such numbers."
        )
    times = np.array([x.timestamp() if isinstance(x, datetime) else x for x in moments])
    val, test = in_seconds(times) if dated else times
    cuts = (val if options.validation else test), test
    parts = split_at(pairs, *cuts)
    for name, part in zip(("train", "validation", "test"), parts, strict=True):
        if not len(part) and (options.validation or name != "validation"):
            raise InputError(
                f"--split-at {options.split_at} leaves no {name} pairs. The pairs in "
                f"{options.data} first occur {span}; choose two moments between those."
            )
    return Division(parts, cuts, "at two given times")


def _as_given(
    train: Interactions, given: dict[str, Interactions], options: DataOptions
) -> Division:
    test = _like_train(train, given["test"], "test")
    if "val" in given:
        val = _like_train(train, given["val"], "val")
    else:
        val = train.where(np.zeros(len(train), bool))
    sizes_val = "val" not in given and options.split.count("/") == 1
    unused = options.split != SHARES and options.rules > 1 and not sizes_val
    how = "as given, not by --split" if unused else "as given"
    if options.split_by and train.time is None:
        how += ", not by --split-by"
    return Division((train, val, test), (np.inf, np.inf), how)


def _refuse_equal_times(times: np.ndarray, options: DataOptions, dated: bool) -> None:
    timed = times[np.isfinite(times)]
    if len(times) > 1 and (not len(timed) or timed.min() == timed.max()):
        value = show_time(timed[0], dated) if len(timed) else "missing"
        raise InputError(
            f"All times in {options.data} are equal ({value}), so they cannot order a split. "
            "Name another column with --columns time=NAME, or pass --split-by random."
        )


def _validation_share(options: DataOptions) -> float:
    """Of train. A user's nDCG grows with their held-out items, so validation is as large as test.

    The test file may change no choice, so its share is that of `--split 90/10`, or the usual fifth.
    """
    if options.rules == 1:
        return 0.1
    train, val, test = parse_shares("80/20" if options.split == LEAVE_ONE_OUT else options.split)
    return USUAL_SHARE if val else min(test / train, 0.5)


def _like_train(train: Interactions, held: Interactions, name: str) -> Interactions:
    """Train alone decides whether the data has ratings and times."""
    if train.time is None:
        held = replace(held.before(np.inf), time=None, later=None)
    if train.rating is None:
        return replace(held, rating=None)
    if held.rating is None:
        raise InputError(
            f"The train file has ratings and the {name} file has none. "
            "Add them, or pass --columns rating= to ignore ratings."
        )
    return held
