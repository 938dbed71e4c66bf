"""Fitted arrays that score a block of users against all items."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tuner_models import ops

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array
    from torch import Tensor

    from tuner_models.fold_in import FoldIn
    from tuner_models.ops.ranking import Factors

    Chain = Sequence[Any]  # of tensors and `ops.Sparse`, with any `ops.Polynomial` between them


class Filter(NamedTuple):
    """A fit as a function of any history x: the sum over its terms of (x ⊙ scale) · chain."""

    terms: Sequence[tuple[np.ndarray | None, Chain]]  # each chain is from [items, ...]
    sparsity: float | None = None


class Scorer(ABC):
    """A fitted model. Subclasses list their arrays in `state`, so that saving needs no pickle."""

    kinds: ClassVar[dict[str, type[Scorer]]] = {}
    sparsity: float | None = None

    def __init_subclass__(cls) -> None:
        Scorer.kinds[cls.__name__] = cls

    @abstractmethod
    def scores(self, users: slice) -> Tensor:
        """A new float32 [users, items] tensor, which the caller may overwrite."""

    @property
    def facts(self) -> dict[str, float]:
        """Figures about the fit that are recorded with each point, such as a graph's edges."""
        return {}

    @property
    def factors(self) -> Factors | None:
        """Two matrices whose product is the scores, if there are such. Ranking is then faster."""
        return None

    @property
    def filters_history(self) -> bool:
        """Whether it has `of_histories`."""
        return False

    def of_histories(self, histories: csr_array, device: str) -> Scorer:
        """The same fit, scoring these weighted rows of [users, items] in place of train's."""
        raise NotImplementedError

    def rescaled(self, by_item: Tensor) -> Scorer:
        """With each item's scores multiplied by its factor."""
        return _Rescaled(self, by_item)

    def ratings(self, users: slice) -> Tensor:
        """Predicted ratings in the data's own units, for a model fitted to the rating task."""
        return self.scores(users)

    def predict(self, users: Tensor, items: Tensor, shape: tuple[int, int]) -> Tensor:
        """The ratings of pairs, in rising order of user, of a matrix of that shape."""
        import torch

        blocks = ops.user_blocks(*shape, users)
        ends = torch.searchsorted(users, users.new_tensor([block.stop for block in blocks[:-1]]))
        found = [users.new_empty(0, dtype=torch.float32)]
        for rows, columns in zip(
            *(x.tensor_split(ends.tolist()) for x in (users, items)), strict=True
        ):
            if len(rows):
                first, last = int(rows[0]), int(rows[-1])
                with torch.no_grad():
                    found.append(self.ratings(slice(first, last + 1))[rows - first, columns])
        return torch.cat(found)

    def state(self) -> dict[str, Tensor]:
        """Optional: an export saves the best scores of a scorer that is not built in."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Scorer:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        from safetensors import SafetensorError
        from safetensors.torch import save_file

        arrays = {
            name: array.detach().cpu().contiguous().clone() for name, array in self.state().items()
        }
        notes = {"kind": type(self).__name__}
        if self.sparsity is not None:
            notes["sparsity"] = repr(self.sparsity)
        try:
            save_file(arrays, path, notes)
        except SafetensorError as error:
            if found := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
            raise

    @staticmethod
    def load(path: Path, device: str = "cpu", among: Iterable[type[Scorer]] = ()) -> Scorer:
        """Raises a KeyError if its class is not `among` those given, or else not defined."""
        from safetensors import safe_open

        with safe_open(path, "pt", device) as file:
            notes, names = file.metadata(), file.keys()
            kinds = {kind.__name__: kind for kind in among} or Scorer.kinds
            scorer = kinds[notes["kind"]].from_state({n: file.get_tensor(n) for n in names})
        scorer.sparsity = float(notes["sparsity"]) if "sparsity" in notes else None
        return scorer


class Products(Scorer):
    """Scores as a sum of matrix products, each a chain from [users, ...] to [..., items].

    Factors are dense or sparse. A chain is multiplied from the left, for one block of users at a
    time, so `Products([R, R.T, R])` never forms the item-item matrix.
    `as_filter` builds the same fit as a function of a history, when that is first needed.
    `fold_in` builds, for each chain, a way from a history to a row of its first factor.
    `of_histories` stands in for `as_filter` where only some chains are filters.
    """

    def __init__(
        self,
        *chains: Chain,
        sparsity: float | None = None,
        as_filter: Callable[[], Filter] | None = None,
        fold_in: Callable[[], Sequence[FoldIn]] | None = None,
        of_histories: Callable[[csr_array, str], Products] | None = None,
    ) -> None:
        self.chains = chains
        self.sparsity = sparsity
        self._filter, self._of_histories = cache(as_filter) if as_filter else None, of_histories
        self._fold_in = fold_in or (self._filter and partial(_fold_in_of, self._filter, chains))

    @classmethod
    def of_vectors(cls, users: Tensor, items: Tensor) -> Products:
        """The dot products of a copy of [users, dim] and [items, dim]."""
        import torch

        laid_out = (x.clone(memory_format=torch.contiguous_format) for x in (users, items.T))
        return Products(list(laid_out))

    def fold_ins(self, train: csr_array) -> Sequence[FoldIn]:
        """One for each chain, or none if only train's users can be scored."""
        from tuner_models.fold_in import Projected

        if self._fold_in:
            return self._fold_in()
        return [Projected.regressed(*self.vectors, train)] if self.vectors else []

    def folded(
        self, fold_ins: Sequence[FoldIn], histories: ops.Sparse, known: np.ndarray
    ) -> Products:
        """The same fit, scoring these histories. See `FoldIn.rows`."""
        pairs = zip(fold_ins, self.chains, strict=True)
        return Products(*([each.rows(histories, known), *chain[1:]] for each, chain in pairs))

    @property
    def vectors(self) -> tuple[Tensor, Tensor] | None:
        """[users, dim] and [dim, items], if the scores are their dot products."""
        from torch import Tensor

        match self.factors:
            case Tensor() as left, Tensor() as right:
                return left, right
        return None

    @property
    def filters_history(self) -> bool:
        return bool(self._filter or self._of_histories)

    def of_histories(self, histories: csr_array, device: str) -> Products:
        if self._of_histories:
            return self._of_histories(histories, device)
        assert self._filter
        terms, sparsity = self._filter()
        chains = [
            [
                ops.Sparse.from_scipy(histories if scale is None else histories * scale, device),
                *chain,
            ]
            for scale, chain in terms
        ]
        fold_in = partial(_fold_in_of, self._filter, chains)
        return Products(*chains, sparsity=sparsity, fold_in=fold_in)

    def rescaled(self, by_item: Tensor) -> Scorer:
        if type(self) is not Products:
            return super().rescaled(by_item)
        chains = (_rescaled(each, by_item) for each in self.chains)
        return Products(*chains, sparsity=self.sparsity, fold_in=self._fold_in)

    def scores(self, users: slice) -> Tensor:
        total = None
        for first, *rest in self.chains:
            block = first[users]
            for factor in rest[:-1]:
                is_polynomial = isinstance(factor, ops.Polynomial)
                block = factor.after(block) if is_polynomial else ops.matmul(block, factor)
            total = ops.matmul(block, rest[-1], add_to=total)
        assert total is not None
        return total

    @property
    def factors(self) -> Factors | None:
        # A subclass may score in a way of its own.
        if type(self) is Products and [len(chain) for chain in self.chains] == [2]:
            return self.chains[0][0], self.chains[0][1]
        return None

    def predict(self, users: Tensor, items: Tensor, shape: tuple[int, int]) -> Tensor:
        if self.vectors:
            left, right = self.vectors
            factors = zip(left.detach().T, right.detach(), strict=True)
            return sum(
                (of_users[users] * of_items[items] for of_users, of_items in factors),
                left.new_zeros(len(users)),
            )
        return super().predict(users, items, shape)

    def state(self) -> dict[str, Tensor]:
        from torch import Tensor

        return {
            f"{term}.{place}.{part}": array
            for term, chain in enumerate(self.chains)
            for place, factor in enumerate(chain)
            for part, array in (
                {"dense": factor} if isinstance(factor, Tensor) else factor.state()
            ).items()
        }

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Products:
        terms: dict[int, dict[int, dict[str, Any]]] = {}
        for name, array in state.items():
            term, place, part = name.split(".")
            terms.setdefault(int(term), {}).setdefault(int(place), {})[part] = array
        return Products(
            *(
                [_factor(parts) for _, parts in sorted(chain.items())]
                for _, chain in sorted(terms.items())
            )
        )


def _factor(parts: dict[str, Tensor]) -> Any:
    if "dense" in parts:
        return parts["dense"]
    return (ops.Polynomial if "coefficients" in parts else ops.Sparse).from_state(parts)


def _fold_in_of(as_filter: Callable[[], Filter], chains: Sequence[Chain]) -> list[FoldIn]:
    """Where each term of the filter is its chain, with a history in place of the first factor."""
    from tuner_models.fold_in import Scaled

    terms = as_filter().terms
    if [list(map(id, rest)) for _, rest in terms] != [list(map(id, x[1:])) for x in chains]:
        return []
    return [Scaled(None if scale is None else ops.dense(scale, "cpu")) for scale, _ in terms]


def _rescaled(chain: Chain, by_item: Tensor) -> Chain:
    *rest, last = chain
    if isinstance(last, ops.Sparse):
        return [
            *rest,
            replace(last, values=last.values * by_item[last.indices], symmetric=False, plans={}),
        ]
    if len(last) < last.shape[1]:
        return [*rest, last * by_item]
    return [*chain, ops.Sparse.diagonal(by_item)]  # to spare a copy of an item-item matrix


class _Rescaled(Scorer):
    def __init__(self, scorer: Scorer, by_item: Tensor) -> None:
        self._scorer, self._by_item, self.sparsity = scorer, by_item, scorer.sparsity

    def scores(self, users: slice) -> Tensor:
        return self._scorer.scores(users).mul_(self._by_item)

    @property
    def facts(self) -> dict[str, float]:
        return self._scorer.facts


class Deferred(Scorer):
    """A scorer that is built on first use, since most epochs are never evaluated."""

    def __init__(self, build: Callable[[], Scorer], sparsity: float | None = None) -> None:
        self.build, self.sparsity = build, sparsity

    @cached_property
    def built(self) -> Scorer:
        return self.build()

    def scores(self, users: slice) -> Tensor:
        return self.built.scores(users)

    def ratings(self, users: slice) -> Tensor:
        return self.built.ratings(users)

    def predict(self, users: Tensor, items: Tensor, shape: tuple[int, int]) -> Tensor:
        return self.built.predict(users, items, shape)

    @property
    def facts(self) -> dict[str, float]:
        return self.built.facts

    @property
    def factors(self) -> Factors | None:
        return self.built.factors

    @property
    def filters_history(self) -> bool:
        return self.built.filters_history

    def of_histories(self, histories: csr_array, device: str) -> Scorer:
        return self.built.of_histories(histories, device)

    def rescaled(self, by_item: Tensor) -> Scorer:
        self.built.sparsity = self.sparsity
        return self.built.rescaled(by_item)

    def state(self) -> dict[str, Tensor]:
        return self.built.state()

    def save(self, path: Path) -> None:
        self.built.sparsity = self.sparsity
        self.built.save(path)
