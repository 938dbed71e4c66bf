"""What a re-ranker is: settings with search ranges, and a way from candidates to lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from tuner_models.base import Configurable

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from tuner_models.ops import Candidates

type State = dict[str, Tensor]
type RankedLists = tuple[Tensor, Tensor]  # items and their own scores, [re-rankers, users, length]


class RerankContext(NamedTuple):
    """Arrays by item end in a zero, which an empty slot's -1 reads."""

    k: int
    length: int  # of the lists to make; more than k if a metric has a longer cut-off
    degree: Any = None  # each item's users in train
    tail: Any = None  # each item's membership of the long tail
    groups: Any = None  # each user's group, or -1
    user_ids: Any = None
    item_ids: Any = None
    item_groups: Any = None  # each item's group, or -1; with no last entry
    users: Any = slice(None)  # those whom the candidates are for


class Sweep[R](Protocol):
    """One evaluation of a fit, as a re-ranker sees it while choosing settings to try."""

    base: R  # with the settings that are fixed for the run
    room: int  # the most settings to try
    seed: int
    candidates: Candidates  # for validation
    ctx: RerankContext
    aims: frozenset[str]  # of "exposure", "groups", "levelling" and "front"
    metrics: frozenset[str]  # the goal's, without their cut-offs

    def sample(self) -> list[R]:
        """As many as there is room for, spread over the searched ranges."""

    def gains(self, pairs: Sequence[tuple[R, R]]) -> np.ndarray:
        """For each pair, the most hypervolume that a setting between the two could add."""

    def lag(self, reranker: R | None) -> float:
        """The share of accuracy that its point, or the plain one, lacks to be on the front."""

    def group_ndcg(self, rerankers: Sequence[R]) -> dict[int, list[float]]:
        """Each user group's validation nDCG under each."""

    def group_gaps(self, rerankers: Sequence[R]) -> tuple[list[float], list[float]]:
        """Under each, the validation UMAD beyond chance, and its noise floor."""


class Reranker(Configurable):
    """A plug-in defines `priorities`. The other methods are for more control, or more speed."""

    depth: ClassVar[int] = 50  # candidates for each user from the head, and as many from the tail
    # It finds candidates of its own, and is fitted for each part's masks.
    reads_all_scores: ClassVar[bool] = False
    serves: ClassVar[tuple[str, ...]] = ()  # the metrics for which it is searched by default

    def priorities(self, items: Tensor, scores: Tensor, ctx: RerankContext) -> Tensor:
        """The order in which to list the [users, candidates] `items`: highest first.

        They come best first, with `scores` in standard deviations of the plain lists' scores.
        """
        raise NotImplementedError(f"{type(self).__name__} must define priorities")

    @classmethod
    def explore(cls, sweep: Sweep[Self]) -> list[Self]:
        """The settings whose points are recorded."""
        return sweep.sample()

    def fit(self, candidates: Candidates, ctx: RerankContext) -> State:
        """Arrays found from validation's candidates, without its labels."""
        return {"scale": candidates.deviation(ctx.k)}

    @classmethod
    def lists(
        cls, fitted: Sequence[tuple[Self, State]], candidates: Candidates, ctx: RerankContext
    ) -> RankedLists:
        import torch

        items, scores = candidates.pooled()
        orders = []
        for each, state in fitted:
            found = each.priorities(items, scores / state["scale"], ctx)
            if found.shape != items.shape or not found[items >= 0].isfinite().all():
                raise ValueError(f"{cls.__name__} must give a finite priority to each candidate")
            found = found.double().where(items >= 0, -torch.inf)
            orders.append(found.argsort(dim=1, descending=True, stable=True)[:, : ctx.length])
        rows, order = torch.arange(len(items), device=items.device)[:, None], torch.stack(orders)
        return items[rows, order], scores[rows, order]

    def stronger(self, added: float) -> Self:
        """With more exposure, if it has a way to that."""
        return self
