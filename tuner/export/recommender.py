"""Lists from an export, made by the same kernels that the search measured them with."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor

from tuner.data.ids import index_of, look_up
from tuner.data.options import MAX_ROWS
from tuner.errors import InputError
from tuner.evaluation.candidates import find_candidates
from tuner.export import format as export_format
from tuner.export.histories import Histories
from tuner.export.ids import as_ids, factorized
from tuner.export.lookup import IdTable
from tuner.export.masks import ItemSets, union
from tuner.export.request import ByRow, Request
from tuner.export.shortlist import Shortlist
from tuner.results.point import PLAIN
from tuner_metrics.population import item_degrees
from tuner_models import model_class, ops
from tuner_models.rerank.base import RerankContext, Reranker
from tuner_models.scorers import Products, Scorer
from tuner_models.weighting import Weighting

if TYPE_CHECKING:
    import pandas as pd

    from tuner.export.reading import History

Part = Literal["val", "test"] | None
Lists = tuple[np.ndarray, np.ndarray]  # [users, k] indices into `items`, or -1, and their scores
AT_ONCE = 1 << 23  # numbers, in the masks and the fold-in of one block of users
RANKERS = 6  # that are kept, for lists of different lengths


def load(folder: str | Path) -> Recommender:
    """Open a folder that `tuner export` wrote."""
    return Recommender(Path(folder).expanduser())


class Recommender:
    """An exported point. `about` is its export.json; `users` and `items` are its ids, as text."""

    def __init__(self, folder: Path) -> None:
        self.path = folder
        contents = export_format.read(folder)
        self.about, self.scorer, self.split, self.tail = contents[:4]
        self._state = {name: torch.from_numpy(x) for name, x in contents.reranking.items()}
        self._baseline, self._history = contents.baseline, contents.history
        self.users, self.items = self.split.users, self.split.items[: len(self.tail)]
        # Threads share these with no lock: at worst, two of them build the same entry.
        self._ranker = lru_cache(RANKERS)(partial(_ranker, self.tail))
        self._masks: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"<Recommender {self.about['model']} from {self.path}: {sizes}>"

    def recommend(
        self,
        users: Any = None,
        k: int | None = None,
        part: Part = None,
        *,
        history: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """A frame of user, item and score, in rank order, for one id, several, or all users.

        Every item that a user is known to have is left out; with `part`, only those which that
        evaluation masks. `history` holds newer events: a frame, a file, or a mapping from users
        to their items. Its users are the default `users`. `only` and `exclude` are item ids, or
        for some users a mapping or a frame. A user with no known item gets the baseline's list.
        """
        asked = None if users is None else [*dict.fromkeys(as_ids(users))]
        request = self.request(asked, history, only, exclude)
        lists = self.answer(request, k, part)
        for caution in self.cautions(request, k):
            warnings.warn(caution, stacklevel=2)
        return self._frame(("user", "item"), request.users, *lists)

    def similar(
        self, items: Any = None, k: int | None = None, *, only: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """A frame of item, similar and score, most similar first, for one id, several, or all."""
        request, lists = self.neighbours(items, k, only, exclude)
        for caution in request.skipped():
            warnings.warn(caution, stacklevel=2)
        return self._frame(("item", "similar"), request.users, *lists)

    def ratings(self, users: Any, items: Any) -> np.ndarray:
        """The predicted rating of each pair, or NaN where the user or the item is unknown."""
        if self.about["ratings"] is None:
            raise InputError(
                f"{self.path} predicts no ratings. That needs a search for rmse or mae, and a "
                "model with a built-in scorer. Use `recommend`."
            )
        rows = self.rows(as_ids(users))
        columns = look_up(as_ids(items, "items"), self._item_index[0])
        if len(rows) != len(columns):
            raise InputError(f"{len(rows)} users and {len(columns)} items: give one item a user.")
        predicted = np.full(len(rows), np.nan, np.float32)
        pairs = np.flatnonzero((rows >= 0) & (columns >= 0))
        pairs = pairs[rows[pairs].argsort()]
        asked = torch.from_numpy(rows[pairs]), torch.from_numpy(columns[pairs])
        predicted[pairs] = self._own_scorer().predict(*asked, self.split.train.shape).numpy()
        return predicted.clip(*self.about["ratings"])

    def cautions(self, request: Request, k: int | None) -> Iterator[str]:
        """What to tell someone who asks for these lists at this length."""
        yield from request.cautions()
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
        self,
        users: Sequence[str] | np.ndarray | None = None,
        k: int | None = None,
        part: Part = None,
        *,
        history: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> Lists:
        """As `recommend`, with no frame and no warnings: indices into `items`, and their scores.

        Both are [users, k], and an empty slot has the index -1.
        """
        return self.answer(self.request(users, history, only, exclude), k, part)

    def request(self, users: Any, history: Any, only: Any, exclude: Any) -> Request:
        read = self._read(history)
        if users is None and history is not None:
            is_frame = not read and hasattr(history, "columns")
            users = read.users if read else factorized(history, "user")[1] if is_frame else history
        asked = self.users if users is None else np.array(as_ids(users), object)
        request = Request(asked, self.rows(asked.tolist()), *self._item_index)
        if read:
            request.add_events(read.pairs, isinstance(history, ByRow))
            request.notes = read.notes
        elif history is not None:
            request.history = request.sets("history", history)
        request.restrict("only", only)
        request.restrict("exclude", exclude)
        return request

    def answer(self, request: Request, k: int | None = None, part: Part = None) -> Lists:
        export_format.check_request(self.about, k, part)
        items, scores = self._empty(request, k)
        length, mask_of, barred = items.shape[1], part or "served", request.most_barred
        if barred:
            self._check_restricts(length + barred)
        for source, places in self._blocks(request, barred):
            known = ItemSets(*self._mask(mask_of), request.rows)
            sets = known, request.history, request.exclude
            mask = union(places, sets, request.only, request.barred)
            if source == "baseline":
                everyone = Products([torch.ones(len(places), 1), self._baseline_scores])
                found = self._best(source, everyone, mask, length)
            elif source == "history":
                scorer = self._histories.scorer(request, places)
                found = self._ranked(scorer, mask, request.rows[places], length, mask_of)
            else:
                rows = request.rows[places]
                found = self._ranked(self._own_scorer(), mask, rows, length, mask_of, rows)
            items[places], scores[places] = found[0][:, :length], found[1][:, :length]
        return items, scores

    def neighbours(
        self, items: Any, k: int | None, only: Any = None, exclude: Any = None
    ) -> tuple[Request, Lists]:
        """The cosine of item vectors, or else the scores for a history of that one item."""
        export_format.check_request(self.about, k, None)
        export_format.check_recent(self.about, "Similar items")
        if not (self._history and self._histories.personal and self.about["ranks"]):
            raise InputError(
                f"{self.about['model']} has no similar items, as its export holds neither item "
                "vectors nor a way to score a history. Export a point of another model."
            )
        asked = self.items.tolist() if items is None else [*dict.fromkeys(as_ids(items, "items"))]
        request = Request(np.array(asked, object), np.full(len(asked), -1), *self._item_index)
        columns, each = request.columns("items", asked), np.arange(len(asked) + 1)
        request.history = ItemSets(each, columns, each[:-1])
        request.restrict("only", only)
        request.restrict("exclude", exclude)
        items, scores = self._empty(request, k)
        scores[:] = 0  # for unknown items
        width = request.most_barred + self._histories.width
        for places in _split(np.flatnonzero(columns >= 0), width):
            sets = request.nothing, request.history, request.exclude
            mask = union(places, sets, request.only, request.barred)
            scorer: Scorer
            if (unit := self._unit_vectors) is not None:
                scorer = Products([unit.T[torch.from_numpy(columns[places])], unit])
            else:
                scorer = self._histories.without_trend(self._histories.scorer(request, places))
            items[places], scores[places] = self._best("similar", scorer, mask, items.shape[1])
        return request, (np.where(scores > 0, items, -1), scores)

    def _empty(self, request: Request, k: int | None) -> Lists:
        shape = len(request.users), min(int(k or self.about["length"]), len(self.items))
        if shape[0] * shape[1] > MAX_ROWS:
            raise InputError(
                f"{shape[0]:,} lists of {shape[1]:,} items are more than {MAX_ROWS:,} rows, the "
                "limit for one call. Ask for fewer at a time."
            )
        return np.empty(shape, np.int64), np.empty(shape, np.float32)

    def _blocks(self, request: Request, width: int) -> Iterator[tuple[str, np.ndarray]]:
        """Places of users whose scores have one source."""
        from_history = request.from_history
        if len(places := from_history.nonzero()[0]):
            for block in _split(places, width + self._histories.width):
                yield "history", block
        if len(places) == len(from_history):
            return
        places = np.flatnonzero(~from_history & (request.rows < 0))
        yield from (("baseline", block) for block in _split(places, width))
        # A scorer takes distinct rows in rising order, so a repeated user waits for a later round.
        places = np.flatnonzero(~from_history & (request.rows >= 0))
        places = places[np.argsort(request.rows[places], kind="stable")]
        rows = request.rows[places]
        rounds = np.arange(len(rows)) - rows.searchsorted(rows)
        ends = np.bincount(rounds).cumsum()[:-1]
        for distinct in np.split(places[np.argsort(rounds, kind="stable")], ends):
            yield from (("own", block) for block in _split(distinct, width))

    def _ranked(
        self,
        scorer: Scorer,
        mask: ops.Sparse,
        known: np.ndarray,
        length: int,
        part: str,
        rows: np.ndarray | None = None,
    ) -> Lists:
        """The point's lists, for the scorer's `rows` or all of them, who are the `known` users."""
        about = self.about
        if about["reranker"] == PLAIN:
            return self._best("plain", scorer, mask, length, rows)
        users = torch.from_numpy(known)  # -1 reads the entry for a user in no group
        state = {name: self._state.get(f"{part}.{name}", x) for name, x in self._state.items()}
        if f"{part}.items" in state:
            return state[f"{part}.items"].numpy()[known], state[f"{part}.scores"].numpy()[known]
        # The re-ranker chooses the run's k items, so a shorter list is the top of that one.
        ctx = RerankContext(about["k"], min(max(length, about["k"]), len(self.items)), users=users)
        (found,) = find_candidates(scorer, self._ranker("tiers", ctx.length), [mask], rows)
        items, scores = self._reranker.lists([(self._reranker, state)], found, ctx)
        return items.numpy()[0], scores.numpy()[0]

    def _best(
        self,
        use: str,
        scorer: Scorer,
        mask: ops.Sparse,
        length: int,
        rows: np.ndarray | None = None,
    ) -> Lists:
        """Lists with no re-ranking."""
        (found,) = find_candidates(scorer, self._ranker(use, length), [mask], rows)
        return found.items.numpy()[:, 0], found.scores.numpy()[:, 0]

    def _own_scorer(self) -> Scorer:
        """A scorer may keep its last scores, which another thread must not replace."""
        return copy.copy(self.scorer)

    def _read(self, history: Any) -> History | None:
        """Events with more than a user and an item, which need the run's rules."""
        if history is None:
            return None
        self._check_takes_histories()
        if isinstance(history, (dict, Mapping)) or (
            isinstance(history, ByRow) and not history.detailed
        ):
            return None
        if hasattr(history, "columns") and set(history.columns) == {"user", "item"}:
            return None
        from tuner.export import reading

        rules = self.about, self._histories.latest
        if isinstance(history, str | PathLike):
            return reading.read_history(Path(history).expanduser(), *rules)
        if isinstance(history, ByRow):
            return reading.history_of_records(history, *rules)
        if hasattr(history, "to_csv") and hasattr(history, "columns"):
            return reading.history_of_frame(history, *rules)
        raise InputError(
            f"history is a {type(history).__name__}. Give a pandas frame or a file with the "
            "columns user and item, or a mapping such as {'visitor': ['item 1', 'item 2']}."
        )

    def _check_takes_histories(self) -> None:
        export_format.check_recent(self.about, "Lists from a history")
        if "served.items" in self._state:
            raise self._finished_lists("make lists from a history")
        if not self._history:
            raise InputError(
                f"{self.about['model']} cannot make lists from a history: it scores only the "
                "users that it was fitted on. Use `tuner refresh`, or export another model's point."
            )

    def _check_restricts(self, depth: int) -> None:
        if "served.items" in self._state:
            raise self._finished_lists("keep lists full under `only` or `exclude`")
        if isinstance(self.scorer, Shortlist) and depth > self.about["longest"]:
            raise InputError(
                f"{self.about['model']} is a plug-in with its own scorer, so the export holds "
                f"only each user's best {self.about['longest']} items, and full lists could need "
                f"{depth:,}. Leave out fewer items, or export another model's point."
            )

    def _finished_lists(self, task: str) -> InputError:
        return InputError(
            f"This point of {self.about['model']} and {self.about['reranker']} needs a plug-in's "
            f"code, so the export holds finished lists and cannot {task}. Export another point."
        )

    def _frame(
        self, names: tuple[str, str], asked: np.ndarray, items: np.ndarray, scores: np.ndarray
    ) -> pd.DataFrame:
        import pandas as pd

        listed = items >= 0
        ids = asked[listed.nonzero()[0]], self.items[items[listed]]
        return pd.DataFrame(dict(zip(names, ids, strict=True)) | {"score": scores[listed]})

    @cached_property
    def _histories(self) -> Histories:
        assert isinstance(self.scorer, Products)
        weighting = Weighting(**self.about["weighting"])
        return Histories(self.scorer, self.split.train, weighting, self._history)

    @cached_property
    def _unit_vectors(self) -> Tensor | None:
        vectors = self.scorer.vectors if isinstance(self.scorer, Products) else None
        return torch.nn.functional.normalize(vectors[1], dim=0, eps=1e-30) if vectors else None

    @cached_property
    def _reranker(self) -> Reranker:
        name = self.about["reranker"]
        return model_class("bonus" if name == PLAIN else name)(**self.about["reranking"])

    def _mask(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        if part not in self._masks:
            train, *held = self.split.masks(part)
            mask = sum(held, train)
            self._masks[part] = mask.indptr.astype(np.int64), mask.indices.astype(np.int32)
        return self._masks[part]

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return index_of(self.users)

    @cached_property
    def _item_index(self) -> tuple[dict[str, int], IdTable]:
        return index_of(self.items), IdTable(self.items.tolist())

    @cached_property
    def _baseline_scores(self) -> Tensor:
        scores = item_degrees(self.split.train) if self._baseline is None else self._baseline
        return ops.dense(scores[None], "cpu")


def _ranker(tail: np.ndarray, use: str, length: int) -> ops.Ranker:
    """One for each use, as a ranker keeps its own layout of the item vectors."""
    return ops.Ranker(tail if use == "tiers" else np.zeros_like(tail), length, "cpu")


def _split(places: np.ndarray, width: int) -> list[np.ndarray]:
    size = max(1, AT_ONCE // max(width, 1))
    return [places[start : start + size] for start in range(0, len(places), size)]
