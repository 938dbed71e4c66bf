"""What models that learn a vector for each user and item have in common."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Choice, Context, Model, Range, Shape, Value
from tuner_models.scorers import Deferred, Products, Scorer
from tuner_models.training import run_epochs

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor

    # Node numbers of any shape to their final vectors. None asks for every node, to rank with.
    Encoder = Callable[[Tensor | None], Tensor]
    Loss = Callable[[Tensor], Tensor]

BATCHES, RATES = Choice(512, 2048, 8192), Range(1e-4, 3e-2, log=True)
SMALL_DATA = 200_000  # training pairs, up to which batches keep their size
FEWEST_STEPS, MOST_GROWTH = 20, 32  # of an epoch with the default batch; of that batch

Dim = Annotated[int, Choice(32, 64, 128, 256), Field(ge=1, le=4096)]
Layers = Annotated[int, Range(1, 4), Field(ge=1, le=16)]
Hidden = Annotated[int, Field(ge=1, le=4096)]
Rate = Annotated[float, RATES, Field(gt=0)]
Batch = Annotated[int, BATCHES, Field(ge=1)]
Penalty = Annotated[float, Range(1e-5, 1e-1, log=True), Field(ge=0)]
Dropout = Annotated[float, Choice(0.0, 0.1, 0.3), Field(ge=0, lt=1)]
LossName = Annotated[Literal["bpr", "softmax"], Choice("bpr", "softmax")]
Draw = Annotated[Literal["interactions", "users"], Choice("interactions", "users")]


class Network:
    """The state of one fit. Nodes are the users, then the items."""

    def __init__(self, train: csr_array, ctx: Context, dim: int, spread: float | None) -> None:
        import torch

        self.train, self.ctx = train, ctx
        self.users, self.items = train.shape
        self.noise = ops.Noise(ctx.seed, ctx.device)
        halves = [self._uniform(count, dim, spread) for count in train.shape]
        self.table = torch.cat(halves).requires_grad_()
        self.parameters = [self.table]

    def weight(self, rows: int, columns: int, spread: float | None = None) -> Tensor:
        """A new parameter with that standard deviation, by default Xavier's."""
        self.parameters.append(self._uniform(rows, columns, spread).requires_grad_())
        return self.parameters[-1]

    def adopt(self, parameter: Tensor) -> None:
        """Train a module's parameter too, drawn again from this fit's own random numbers."""
        drawn = self._uniform(parameter.numel() // parameter.shape[-1], parameter.shape[-1], None)
        parameter.data = drawn.view(parameter.shape)
        self.parameters.append(parameter)

    def graph(
        self, *, self_loops: bool = False, power: float = 0.5, sender_power: float | None = None
    ) -> ops.Graph:
        options = {"power": power, "sender_power": power if sender_power is None else sender_power}
        return ops.Graph(self.train, self.ctx.device, self_loops=self_loops, **options)

    def dropout(self, x: Tensor, rate: float, ids: Tensor | None) -> Tensor:
        """Dropout on the rows with those node or edge numbers, while training."""
        return self.noise.dropout(x, rate, ids) if x.requires_grad else x

    def _uniform(self, rows: int, columns: int, spread: float | None) -> Tensor:
        deviation = (2 / (rows + columns)) ** 0.5 if spread is None else spread
        return self.noise.uniform(rows, columns).sub_(0.5).mul_(deviation * 12**0.5)


class Embedding(Model):
    """Scores are dot products of encoded vectors, trained with the BPR or the softmax loss."""

    dim: Dim = 64
    lr: Rate = 1e-2
    batch: Batch = 2048
    epochs: Annotated[int, Field(ge=1)] = 200
    l2: Penalty = 1e-2
    draw: Draw = "interactions"
    loss: LossName = "bpr"
    # Of the softmax loss. Under the least temperature, exp(−2/τ) would round to zero.
    temperature: Annotated[float, Range(0.05, 0.5, log=True), Field(ge=0.025)] = 0.12
    rho: Annotated[float, Field(gt=0)] = 1.0
    negatives: Annotated[int, Field(ge=1, le=10_000)] = 127
    degree_weight: Annotated[float, Range(0.5, 1.5)] = 1.0

    initial_spread: ClassVar[float | None] = None
    penalises_table: ClassVar[bool] = False  # rather than the encoded vectors
    tables_per_layer: ClassVar[int] = 0  # table-sized arrays that a layer keeps while training
    bytes_per_edge: ClassVar[int] = 0  # that a layer keeps likewise
    joins_layers: ClassVar[bool] = False  # side by side, in the final vectors
    layer_effort: ClassVar[float] = 1.0  # as a multiple of a LightGCN layer's
    sums_loss: ClassVar[bool] = False  # over the batch, rather than taking the mean
    captured: ClassVar[bool] = True  # whether its step can be a CUDA graph
    grown: ClassVar[tuple[str, ...]] = ("batch",)  # with large data; "lr" may follow

    @classmethod
    def suited(cls, shape: Shape) -> dict[str, tuple[Value, Range | Choice]]:
        """A step costs the whole graph and table however small its batch, so batches grow."""
        space, batch, lr = cls.space(), *(cls.model_fields[key].default for key in ("batch", "lr"))
        usual = space.get("batch") is BATCHES and space.get("lr") is RATES
        if shape.pairs <= SMALL_DATA or not usual:
            return {}
        growth = min(
            MOST_GROWTH, 1 << max(0, (shape.pairs // (batch * FEWEST_STEPS)).bit_length() - 1)
        )
        faster = min(4.0, growth**0.5)  # as the gradient's noise falls
        changes: dict[str, tuple[Value, Range | Choice]] = {
            "batch": (batch * growth, Choice(*(int(each) * growth for each in BATCHES))),
            "lr": (
                round(lr * faster, 6),
                Range(RATES.low, round(RATES.high * faster, 6), log=True),
            ),
        }
        return {key: changes[key] for key in cls.grown}

    @abstractmethod
    def encoder(self, net: Network) -> Encoder: ...

    def objective(self, net: Network, encode: Encoder) -> Loss:
        """The loss of a [3, batch] tensor of users, items they have and items they lack."""

        def loss(triples: Tensor) -> Tensor:
            nodes = self.scored(triples)
            vectors = encode(nodes)
            penalised = ops.rows(net.table, nodes) if self.penalises_table else vectors
            return self.ranking_loss(vectors, penalised)

        return loss

    def scored(self, triples: Tensor) -> Tensor:
        """The nodes whose vectors `ranking_loss` takes."""
        return triples if self.loss == "bpr" else triples[:2]

    def ranking_loss(self, vectors: Tensor, penalised: Tensor) -> Tensor:
        if self.loss == "bpr":
            return ops.bpr(vectors, penalised, self.l2)
        penalty = penalised.square().sum() * (self.l2 / 2 / vectors.shape[1])
        return self.softmax_loss(vectors) + penalty

    def softmax_loss(self, vectors: Tensor) -> Tensor:
        return ops.in_batch_softmax(vectors, self.negatives + 1, self.temperature, self.rho)

    def weight_decay(self) -> float:
        """The weight of ½‖θ‖² over all parameters, which the optimiser applies."""
        return 0.0

    def network(self, train: csr_array, ctx: Context) -> Network:
        return Network(train, ctx, self.dim, self.initial_spread)

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        net = self.network(train, ctx)
        encode = self.encoder(net)
        loss = self.objective(net, encode)
        sampler = ops.Sampler(train, self.batch, self.draw == "users", net.noise, ctx.device)
        for _ in run_epochs(
            net.parameters,
            loss,
            sampler.epoch,
            lr=self.lr,
            epochs=self.epochs,
            ctx=ctx,
            noise=net.noise,
            weight_decay=self.weight_decay(),
            group=ctx.group,
            summed=self.sums_loss,
            capture=self.captured,
        ):
            yield Deferred(partial(self._scorer, net, encode))

    def _scorer(self, net: Network, encode: Encoder) -> Scorer:
        """Negatives from the batch are drawn by degree, so the softmax loss learns a cosine that
        leaves popularity out: cos/τ = log p(item | user) − log degree. That is added back."""
        import numpy as np
        import torch

        from tuner_models.ops.degrees import degree_power

        with torch.no_grad():
            vectors = encode(None).detach()
        if self.loss == "softmax":
            bias = self.degree_weight * self.temperature * np.log(degree_power(net.train, 0, 1))
            last = ops.dense(np.append(np.ones(net.users), bias - bias.mean()), net.ctx.device)
            vectors = torch.cat([ops.unit(vectors), last[:, None]], 1)
        return Products.of_vectors(vectors[: net.users], vectors[net.users :])

    def earliest_stop(self, shape: Shape) -> int:
        # Adam moves a weight by about lr a step. Until that adds up, some models only get worse.
        steps = math.ceil(shape.pairs / self.batch)
        return max(super().earliest_stop(shape), math.ceil(3 / (self.lr * steps)))

    def memory(self, shape: Shape) -> int:
        layers = getattr(self, "layers", 0)
        tables = (9 + self.tables_per_layer * layers) * (shape.users + shape.items)
        vectors = 3 * min(self.batch, shape.pairs) * (10 + 6 * layers * self.joins_layers)
        width = max(self.dim, getattr(self, "hidden", 0))
        return 4 * (tables + vectors) * width + (200 + self.bytes_per_edge * layers) * shape.pairs

    def effort(self, shape: Shape) -> float:
        table, product = 0.8e-9 * (shape.users + shape.items), 0.36e-9 * shape.pairs
        layers = self.layer_effort * getattr(self, "layers", 0) * (table + product)
        step = 3e-4 + self.dim * (table + layers)
        pair = 5e-9 if self.loss == "bpr" else 1e-8 + 1e-10 * self.negatives
        return math.ceil(shape.pairs / self.batch) * step + pair * self.dim * shape.pairs
