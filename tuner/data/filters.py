"""Keep the pairs that are rated highly enough, and the users and items that have enough pairs."""

import numpy as np

from tuner.data.interactions import Interactions
from tuner.data.options import DataOptions
from tuner.errors import InputError


def keep_rated(
    pairs: Interactions, part: str, options: DataOptions, notes: list[str]
) -> Interactions:
    if (least := options.min_rating) is None:
        return pairs
    return _keep(pairs, _rated(pairs, least, part), part, f"ratings of {least:g} or more", notes)


def keep_core(
    pairs: Interactions, part: str, options: DataOptions, notes: list[str]
) -> Interactions:
    if options.core == (1, 1):
        return pairs
    rule = "at least {} items for a user and {} users for an item".format(*options.core)
    return _keep(pairs, _core(pairs, *options.core), part, rule, notes)


def _rated(pairs: Interactions, least: float, part: str) -> np.ndarray:
    if pairs.rating is None:
        raise InputError(
            f"--min-rating {least:g} needs ratings, and {_called(part)} has none. "
            "Name their column with --columns rating=NAME, or leave the flag out."
        )
    # Ratings are single precision, in which 4.1 is less than the double 4.1.
    with np.errstate(over="ignore"):
        return pairs.rating >= np.float32(least)


def _core(pairs: Interactions, per_user: int, per_item: int) -> np.ndarray:
    """Dropping an item can leave a user short, and the reverse, so this repeats until none is."""
    rows, user, item = np.arange(len(pairs)), pairs.user, pairs.item
    while True:
        enough = (np.bincount(user) >= per_user)[user] & (np.bincount(item) >= per_item)[item]
        if enough.all():
            return np.bincount(rows, minlength=len(pairs)) > 0
        rows, user, item = rows[enough], user[enough], item[enough]


def _keep(
    pairs: Interactions, keep: np.ndarray, part: str, rule: str, notes: list[str]
) -> Interactions:
    if not keep.any():
        raise InputError(
            f"Nothing is left of {_called(part)} after keeping {rule}. Lower --min-rating, "
            "--k-core, --user-core or --item-core; `tuner data` shows the counts and ratings."
        )
    kept = pairs.where(keep).compact()
    notes.append(
        f"Filtered {_called(part)} to {rule}: {len(kept):,} of {len(pairs):,} interactions, "
        f"{len(kept.users):,} users and {len(kept.items):,} items remain."
    )
    return kept


def _called(part: str) -> str:
    return {"all": "the data", "past": "train"}.get(part, f"the {part} file")
