"""Lists from an export, made by the same kernels that the search measured them with."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor

from tuner.data.ids import index_of, look_up
from tuner.errors import InputError
from tuner.evaluation.candidates import find_candidates
from tuner.export import format as export_format
from tuner.results.point import PLAIN
from tuner_metrics.population import item_degrees
from tuner_models import model_class, ops
from tuner_models.rerank.base import RerankContext, Reranker

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

Part = Literal["val", "test"] | None


def load(folder: str | Path) -> Recommender:
    """Open a folder that `tuner export` wrote."""
    return Recommender(Path(folder).expanduser())


class Recommender:
    """An exported point. `about` is its export.json; `users` and `items` are its ids, as text."""

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.about, self.scorer, self.split, self.tail, state = export_format.read(folder)
        self._state = {name: torch.from_numpy(array) for name, array in state.items()}
        self.users, self.items = self.split.users, self.split.items[: len(self.tail)]
        self._rankers: dict[int, ops.Ranker] = {}
        self._masks: dict[str, csr_array] = {}
        self._lock = threading.Lock()  # a scorer may keep state between calls

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"<Recommender {self.about['model']} from {self.path}: {sizes}>"

    def recommend(self, users: Any = None, k: int | None = None, part: Part = None) -> pd.DataFrame:
        """A frame of user, item and score, in rank order, for one id, several, or all users.

        Every item that a user is known to have is left out; with `part`, only those which that
        evaluation masks. A user who was not in the data gets the most popular items.
        """
        import pandas as pd

        asked = self.users if users is None else np.array([*dict.fromkeys(as_ids(users))], object)
        items, scores = self.lists(asked, k, part)
        for caution in self.cautions(asked, k):
            warnings.warn(caution, stacklevel=2)
        listed = items >= 0
        frame = {"user": asked[listed.nonzero()[0]], "item": self.items[items[listed]]}
        return pd.DataFrame(frame | {"score": scores[listed]})

    def ratings(self, users: Any, items: Any) -> np.ndarray:
        """The predicted rating of each pair, or NaN where the user or the item is unknown."""
        if self.about["ratings"] is None:
            raise InputError(
                f"{self.path} predicts no ratings. That needs a search for rmse or mae, and a "
                "model with a built-in scorer. Use `recommend`."
            )
        rows = self.rows(as_ids(users))
        columns = look_up(as_ids(items), self._column_of)
        if len(rows) != len(columns):
            raise InputError(f"{len(rows)} users and {len(columns)} items: give one item a user.")
        predicted = np.full(len(rows), np.nan, np.float32)
        pairs = np.flatnonzero((rows >= 0) & (columns >= 0))
        pairs = pairs[rows[pairs].argsort()]
        asked = torch.from_numpy(rows[pairs]), torch.from_numpy(columns[pairs])
        with self._lock:
            predicted[pairs] = self.scorer.predict(*asked, self.split.train.shape).numpy()
        return predicted.clip(*self.about["ratings"])

    def cautions(self, users: np.ndarray, k: int | None) -> Iterator[str]:
        """What to tell someone who asks for these users' lists at this length."""
        if len(unknown := users[self.rows(users) < 0]):
            yield (
                f"Unknown users get the popular list: {len(unknown):,} of {len(users):,}. "
                f"The first is {unknown[0][:40]!r}."
            )
        whole = min(self.about["k"], len(self.items))
        if k is not None and k < whole and self.about["reranker"] != PLAIN:
            yield (
                f"These are the first {k} of lists that were re-ranked for {whole} items, so they "
                f"hold less of the tail than was recorded. To target them, search with --k {k}."
            )

    def rows(self, users: Iterable[str]) -> np.ndarray:
        """Each user's index in `users`, or -1."""
        return look_up(users, self._row_of)

    def lists(
        self, users: Sequence[str] | np.ndarray, k: int | None = None, part: Part = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """[users, k] indices into `items`, with -1 in empty slots, and their scores."""
        export_format.check_request(self.about, k, part)
        length = min(int(k or self.about["length"]), len(self.items))
        rows, back = np.unique(self.rows(users), return_inverse=True)
        popular = self._popular[:length]
        items = np.tile(popular, (len(rows), 1))
        scores = np.tile(self._degrees[popular].astype(np.float32), (len(rows), 1))
        if (known := rows >= 0).any():
            found = self._ranked(rows[known], length, part or "served")
            items[known], scores[known] = (array[0, :, :length].numpy() for array in found)
        return items[back], scores[back]

    def _ranked(self, rows: np.ndarray, length: int, part: str) -> tuple[Tensor, Tensor]:
        about, users = self.about, torch.from_numpy(rows)
        state = {name: self._state.get(f"{part}.{name}", x) for name, x in self._state.items()}
        if f"{part}.items" in state:
            return state[f"{part}.items"][None, users], state[f"{part}.scores"][None, users]
        # The re-ranker chooses the run's k items, so a shorter list is the top of that one.
        ctx = RerankContext(about["k"], min(max(length, about["k"]), len(self.items)), users=users)
        with self._lock:
            if ctx.length not in self._rankers:
                self._rankers = {ctx.length: ops.Ranker(self.tail, ctx.length, "cpu")}
            mask = ops.Sparse.from_scipy(self._mask(part)[rows])
            (found,) = find_candidates(self.scorer, self._rankers[ctx.length], [mask], rows)
        return self._reranker.lists([(self._reranker, state)], found, ctx)

    @cached_property
    def _reranker(self) -> Reranker:
        name = self.about["reranker"]
        return model_class("bonus" if name == PLAIN else name)(**self.about["reranking"])

    def _mask(self, part: str) -> csr_array:
        if part not in self._masks:
            train, *held = self.split.masks(part)
            self._masks[part] = sum(held, train)
        return self._masks[part]

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return index_of(self.users)

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return index_of(self.items)

    @cached_property
    def _degrees(self) -> np.ndarray:
        return item_degrees(self.split.train)

    @cached_property
    def _popular(self) -> np.ndarray:
        return np.argsort(-self._degrees, kind="stable")


def as_ids(values: Any) -> list[str]:
    """Ids as trimmed text, with 7 for the float 7.0."""
    values = values.tolist() if hasattr(values, "tolist") else values
    values = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if hasattr(values, "columns"):
        raise InputError("A frame is not a list of ids. Give one of its columns.")
    return [
        str(int(each)) if isinstance(each, float) and each.is_integer() else str(each).strip()
        for each in values
    ]
