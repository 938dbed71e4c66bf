"""A covariance neural network (Sihag et al., 2022), on a sparse precision matrix as in Boon, 2025.

    H' = ReLU(Σ_{k < taps} S^k H W_k + b),  then a linear readout that all nodes share

The nodes are the users or the items, and each of the others is one signal over them.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from tuner_models.base import Choice, Context, Model, Range, Shape
from tuner_models.scorers import Deferred, Scorer
from tuner_models.training import run_epochs
from tuner_models.vnn import scorer  # noqa: F401 (so that a saved one can be loaded)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SMALL_GRAPH = 2048  # nodes that are always affordable


class VNN(Model):
    """Graph filters on the covariance of the users or items, or on its sparse inverse."""

    tasks: ClassVar[tuple[str, ...]] = ("ranking", "rating")
    has_sparsity: ClassVar[bool] = True
    way_out: ClassVar[str] = "Keep only the most active nodes in its graph: --set vnn.nodes=2000."

    graph: Annotated[Literal["precision", "covariance"], Choice("precision", "covariance")] = (
        "precision"
    )
    side: Annotated[Literal["user", "item", "auto"], Choice("auto", "user", "item")] = "auto"
    # λ is `lam` if that is set; else the size that `neighbours` covariances per node exceed.
    lam: Annotated[float | None, Field(ge=0)] = None
    neighbours: Annotated[int, Range(4, 512, log=True), Field(ge=1)] = 48
    # By default the larger side is cut to the smaller: more nodes than samples add mostly noise.
    nodes: Annotated[int | None, Field(ge=2)] = None
    estimator: Literal["empirical", "ledoit_wolf", "oas"] = "empirical"
    ridge: Annotated[float, Choice(0.25, 1.0), Field(ge=0)] = 0.25  # in mean variances
    # The covariance weighs an entry by (node's activity)^−power × (sample's activity)^−damping.
    power: Annotated[float, Choice(0.0, 0.5, 1.0), Field(ge=0, le=1)] = 0.5
    damping: Annotated[float, Choice(0.0, 0.5, 1.0), Field(ge=0, le=1)] = 0.5
    # For ratings, the weight of who rated what beside how they rated it.
    presence: Annotated[float, Choice(0.05, 0.15, 0.5), Field(ge=0)] = 0.15
    debias: Annotated[bool, Choice(True, False)] = True
    shift: Literal["regression", "spectral"] = "regression"

    extras: bool = True  # inputs beside the signal: activity, biases and who rated what
    taps: Annotated[int, Range(2, 4), Field(ge=1)] = 3
    width: Annotated[int, Range(8, 32, log=True), Field(ge=1)] = 16
    layers: Annotated[int, Range(1, 2), Field(ge=1)] = 1

    # A graph has seen the entries that it was estimated from, so masking them teaches the network
    # to trust it too much. This share is kept out of the graph that training uses; 0 keeps none.
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.15
    mask: Annotated[float, Range(0.01, 0.5, log=True), Field(ge=0, lt=1)] = 0.05
    batch: Annotated[int, Choice(16, 32, 64), Field(ge=1)] = 32
    lr: Annotated[float, Range(2e-3, 3e-2, log=True), Field(gt=0)] = 1e-2
    epochs: Annotated[int, Field(ge=1)] = 10

    @model_validator(mode="after")
    def _can_be_fitted(self) -> Self:
        if self.graph == "precision" and self.lam == 0:
            raise ValueError("lam is 0, but a precision graph needs more; or set graph=covariance")
        if self.mask == self.holdout == 0:
            raise ValueError("mask and holdout are both 0, so nothing is predicted; raise one")
        return self

    def layout(self, shape: Shape) -> tuple[str, int, int]:
        """The side that is the graph, its size, and how many of its nodes may have edges."""
        affordable = max(min(shape.users, shape.items), SMALL_GRAPH)
        on_users = self.side == "user" or (self.side == "auto" and shape.items > affordable)
        size = shape.users if on_users else shape.items
        return "user" if on_users else "item", size, min(size, self.nodes or affordable)

    def memory(self, shape: Shape) -> int:
        _, size, nodes = self.layout(shape)
        cells = shape.users * shape.items
        # The solver holds seven matrices of doubles. Edges are copied on their way to the shift,
        # and a λ set by hand may keep them all.
        edges = nodes * (nodes if self.lam is not None else min(2 * self.neighbours, nodes))
        graph = 56 * nodes**2 + 48 * edges
        dense_samples = 0 if self.estimator == "empirical" else 32 * nodes * cells // size
        signals = 24 * min(cells, 1 << 24)  # the training pool, and a band of scores
        step = 16 * size * self.batch * (self.width * self.taps * self.layers + 16)
        return graph + dense_samples + signals + step + 256 * shape.pairs

    def effort(self, shape: Shape) -> float:
        return 5e-9 * shape.users * shape.items * self.width * self.taps * self.layers

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        from tuner_models.vnn.setup import Setup

        setup = Setup(self, train, ctx)
        network, masked, average = setup.network, setup.masked, None
        for epoch in run_epochs(
            network.parameters,
            partial(masked.loss, network),
            masked.batches,
            lr=self.lr,
            epochs=self.epochs,
            ctx=ctx,
            noise=masked.noise,
        ):
            # An average that favours late epochs removes the noise of a constant learning rate.
            average = network.averaged(average, 3 / (epoch + 2))
            yield Deferred(partial(setup.scorer, average, masked.take_errors()), setup.sparsity)
