"""Scoring histories that the model was not fitted on, with the point's weighting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tuner.data.interactions import pair_keys
from tuner.export.masks import ItemFlags, ItemSets, union
from tuner_models import fold_in, ops
from tuner_models.scorers import Products, Scorer
from tuner_models.weighting import Scales, Weighting

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner.data import Split
    from tuner.export.request import Request

FOLD_IN = "fold_in."


def arrays_of(
    scorer: Scorer, split: Split, weighting: Weighting, filters_history: bool
) -> dict[str, Tensor]:
    """What `Histories` needs. Nothing, for a scorer that knows only train's users."""
    fold_ins = scorer.fold_ins(split.train) if type(scorer) is Products else []
    if not fold_ins:
        return {}
    train, arrays = split.train, dict[str, Any]()
    if weighting.trend_power:
        arrays["trend"] = weighting.trend(train, split.times).astype(np.float32)
    if filters_history and weighting.weighs_history:
        arrays["scales"] = np.array(Scales.of(train, split.times))
        arrays["ratings"] = train.data if weighting.rating_power else None
        arrays["times"] = split.times if weighting.history_decay else None
        arrays["weights"] = split.weights if weighting.weight_power else None
    tensors = {name: torch.tensor(each) for name, each in arrays.items() if each is not None}
    return tensors | {FOLD_IN + name: each for name, each in fold_in.state(fold_ins).items()}


class Histories:
    def __init__(
        self, scorer: Products, train: csr_array, weighting: Weighting, arrays: dict[str, Any]
    ) -> None:
        self._scorer, self._weighting = scorer, weighting
        self._arrays = {name: x for name, x in arrays.items() if not name.startswith(FOLD_IN)}
        self._fold_ins = fold_in.from_state(
            {
                name.removeprefix(FOLD_IN): torch.from_numpy(array)
                for name, array in arrays.items()
                if name not in self._arrays
            }
        )
        self._pattern = train.indptr.astype(np.int64), train.indices.astype(np.int32)
        self._no_items = ItemFlags(train.shape[1])
        self.personal = not any(isinstance(each, fold_in.Constant) for each in self._fold_ins)
        self._scales = Scales(*arrays["scales"].tolist()) if "scales" in arrays else None
        # Train's latest time, if the weighting reads times.
        self.latest = self._scales.latest if self._scales and "times" in arrays else None
        # How many numbers a user takes on the way, at most.
        self.width = max(each.width for each in self._fold_ins)

    def scorer(self, request: Request, places: np.ndarray) -> Products:
        """Of the users at these places. A known user's events are added to their row of train."""
        sets = ItemSets(*self._pattern, request.rows), request.history, request.nothing
        rows = union(places, sets, request.nothing, self._no_items)
        if self._scales:
            rows.values = ops.dense(self._values(request, places, rows, self._scales), "cpu")
        return self._scorer.folded(self._fold_ins, rows, request.rows[places])

    def without_trend(self, scorer: Scorer) -> Scorer:
        if "trend" not in self._arrays:
            return scorer
        # Not `Products.rescaled`, which would copy the fitted arrays for each call.
        return Scorer.rescaled(scorer, 1 / torch.from_numpy(self._arrays["trend"]))

    def _values(
        self, request: Request, places: np.ndarray, rows: ops.Sparse, scales: Scales
    ) -> np.ndarray:
        """A pair has its first time, the sum of its events' weights, and the rating last given."""
        indptr = rows.indptr.numpy()
        keys = pair_keys(np.arange(len(places)).repeat(np.diff(indptr)), rows.indices.numpy())
        ratings = np.full(len(keys), scales.mean_rating, np.float32)
        times, weights = np.full(len(keys), np.inf), np.zeros(len(keys))
        stored = tuple(self._arrays.get(name) for name in request.details._fields)
        sources = (
            (ItemSets(*self._pattern, request.rows), stored),
            (request.history, request.details),
        )
        for sets, (rating, time, weight) in sources:
            user, entry = _entries(sets, places)
            at = np.searchsorted(keys, pair_keys(user, sets.items[entry]))
            np.add.at(weights, at, 1 if weight is None else weight[entry])
            if rating is not None:
                rated = ~np.isnan(rating[entry])
                ratings[at[rated]] = rating[entry[rated]]
            if time is not None:
                np.fmin.at(times, at, time[entry])
        # An event without a time has just happened.
        undated = times == np.inf
        latest = np.maximum.reduceat(np.where(undated, scales.latest, times), indptr[:-1])
        times[undated] = latest.repeat(np.diff(indptr))[undated]
        return self._weighting.values(indptr, ratings, times, weights.astype(np.float32), scales)


def _entries(sets: ItemSets, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each known item of these users: the user's index in `places`, and the item's entry."""
    row = sets.row[places]
    starts = sets.indptr[row]
    sizes = np.where(row < 0, 0, sets.indptr[row + 1] - starts)
    user = np.arange(len(row)).repeat(sizes)
    entry = np.arange(len(user)) + (starts - sizes.cumsum() + sizes)[user]
    known = sets.items[entry] >= 0
    return user[known], entry[known]
