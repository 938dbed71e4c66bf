"""Everything that precedes a VNN's first epoch: graphs, training signals and fresh weights."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from scipy.sparse import csr_array
from torch import Tensor

from tuner_models import ops
from tuner_models.base import Context, Shape
from tuner_models.ops.degrees import graph_sparsity
from tuner_models.vnn.graph import Covariance, Graph, on_ladder, penalty
from tuner_models.vnn.masked_training import MaskedTraining
from tuner_models.vnn.network import FilterNetwork, Inputs
from tuner_models.vnn.scorer import Filtered
from tuner_models.vnn.signals import Baseline, divide, oriented


class View(NamedTuple):
    """What is estimated from one set of interactions."""

    baseline: Baseline | None
    signals: csr_array
    inputs: Inputs
    facts: dict[str, float]


class Setup:
    """The network trains on a view that lacks the held-out entries, and scores on the whole."""

    def __init__(self, model: Any, train: csr_array, ctx: Context) -> None:
        self._model, self._ctx = model, ctx
        self._side, size, self._nodes = model.layout(Shape.of(train))
        self._span = float(train.data.min()), float(train.data.max())
        self.whole = seen = self._view(train, model.lam, 1.0)
        self.sparsity = graph_sparsity(2 * int(seen.facts["edges"]), size)
        held = None
        if int(model.holdout * train.nnz):
            kept, held = divide(train, model.holdout)
            # Scaled so that its noise matches the whole's, and so one λ suits both.
            seen = self._view(kept, seen.facts["lam"], 1 / (1 - model.holdout))
            held = self._signals(held, seen.baseline)
        self.masked = MaskedTraining(
            seen.inputs, seen.signals, held, mask=model.mask, batch=model.batch, seed=ctx.seed
        )
        example, heads = self.masked.example(model.taps), 1 + seen.inputs.rated
        self.network = FilterNetwork.new(
            example, heads, model.taps, model.width, model.layers, ctx.seed
        )
        if not model.extras:
            self.network = self.network.on_signal_alone()

    def scorer(self, network: FilterNetwork, errors: Tensor | None = None) -> Filtered:
        baseline, _, inputs, facts = self.whole
        units = [0.0, 1.0]
        if baseline:
            units = [baseline.centre, baseline.unit]
        if baseline and errors is not None:
            squares, count = errors.tolist()
            facts = facts | {"train_rmse": baseline.unit * (squares / max(count, 1)) ** 0.5}
        on_device = inputs.node_traits.new_tensor(units)
        return Filtered(network, inputs, on_device, self._side == "user", facts)

    def _view(self, ratings: csr_array, lam: float | None, scale: float) -> View:
        model, ctx = self._model, self._ctx
        rated = ctx.task == "rating"
        baseline = Baseline.of(ratings, self._side, model.debias, self._span) if rated else None
        signals = self._signals(ratings, baseline)
        covariance = Covariance(
            signals,
            self._nodes,
            model.estimator,
            presence=model.presence if rated else 0.0,
            power=model.power,
            damping=model.damping,
            ridge=model.ridge,
            scale=scale,
        )
        if lam is None:
            lam = penalty(covariance, model.neighbours, ctx.cache)
        # Decided by λ alone, so that a derived λ that is passed back gives the same graph.
        warm = lam > 0 and not math.isclose(lam, on_ladder(lam))
        graph = Graph.of(covariance, model.graph, lam, ctx.cache, warm)
        inputs = Inputs.of(graph.shift(model.graph, model.shift), signals, baseline, ctx.device)
        return View(baseline, signals, inputs, graph.facts)

    def _signals(self, ratings: csr_array, baseline: Baseline | None) -> csr_array:
        ratings = oriented(ratings, self._side)
        return baseline.signals(ratings) if baseline else ops.binary(ratings)
