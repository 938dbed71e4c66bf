"""A weighted sum of several models' scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ConfigDict

from tuner_models import model_class
from tuner_models.base import Context, Model, Shape
from tuner_models.scorers import Deferred, Products, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner_models.fold_in import FoldIn


class Member(NamedTuple):
    """One fit of a built-in model."""

    name: str
    params: Mapping[str, Any]
    epoch: int
    weight: float = 1.0

    @property
    def model(self) -> Model:
        return model_class(self.name)(**self.params)

    def fit(self, train: csr_array, ctx: Context) -> Products:
        with closing(each for each in self.model.fit(train, replace(ctx, group=None))) as steps:
            scorer = next(islice(steps, max(self.epoch - 1, 0), None))
            scorer = scorer.built if isinstance(scorer, Deferred) else scorer
        assert isinstance(scorer, Products)
        return scorer


class Blend(Model):
    """Its settings are its members', as in `ease.l2`, with `ease.epoch` and `ease.weight`."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def of(cls, members: Sequence[Member]) -> Blend:
        return cls(
            **{
                f"{name}.{key}": value
                for name, params, epoch, weight in members
                for key, value in {"weight": weight, "epoch": epoch, **params}.items()
            }
        )

    @property
    def members(self) -> list[Member]:
        settings: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in self.model_dump().items():
            name, _, setting = key.partition(".")
            settings[name][setting] = value
        return [Member(name, x, x.pop("epoch"), x.pop("weight")) for name, x in settings.items()]

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        yield self.combine([each.fit(train, ctx) for each in self.members], train, ctx.device)

    def combine(self, fits: Sequence[Products], train: csr_array, device: str) -> Products:
        """From its members' fits, in their order."""
        import torch

        weights = (torch.full(train.shape[1:], x.weight, device=device) for x in self.members)
        parts: list[Any] = [fit.rescaled(x) for fit, x in zip(fits, weights, strict=True)]

        def fold_in() -> list[FoldIn]:
            found = [fit.fold_ins(train) for fit in fits]
            return [each for own in found for each in own] if all(found) else []

        def of_histories(histories: csr_array, device: str) -> Products:
            again = [x.of_histories(histories, device) if x.filters_history else x for x in fits]
            return self.combine(again, train, device)

        chains = (chain for part in parts for chain in part.chains)
        filters = any(fit.filters_history for fit in fits)
        return Products(*chains, fold_in=fold_in, of_histories=of_histories if filters else None)

    def memory(self, shape: Shape) -> int:
        return sum(each.model.memory(shape) for each in self.members)

    def effort(self, shape: Shape) -> float:
        return sum(each.model.effort(shape) * max(each.epoch, 1) for each in self.members)
