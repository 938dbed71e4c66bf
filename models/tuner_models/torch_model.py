"""A plain `torch.nn.Module` as a model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from tuner_models import ops
from tuner_models.base import Context, Model
from tuner_models.embedding import Batch, Rate
from tuner_models.scorers import Deferred, Products, Scorer
from tuner_models.training import run_epochs

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor, nn, optim

NEEDS = (
    "needs a method loss(users, items, negatives), and either vectors(), which returns the users' "
    "and the items' vectors, or scores(users), which returns a score for every item"
)


class TorchModel(Model):
    """Write `module`. Seeding, the device, the modes, batches and the optimiser are handled."""

    lr: Rate = 1e-2
    batch: Batch = 2048
    epochs: Annotated[int, Field(ge=1)] = 100

    @abstractmethod
    def module(self, train: csr_array, ctx: Context) -> nn.Module:
        """With `loss(users, items, negatives)`, and `vectors()` or `scores(users)`."""

    def optimiser(self, module: nn.Module) -> optim.Optimizer:
        from torch.optim import Adam

        return Adam(module.parameters(), self.lr)

    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        module: Any = self.module(train, ctx)
        can = {name for name in ("loss", "vectors", "scores") if hasattr(module, name)}
        if "loss" not in can or len(can) < 2:
            raise TypeError(f"{type(module).__name__} {NEEDS}.")
        optimiser = self.optimiser(module.to(ctx.device))
        optimiser.register_step_post_hook(lambda *_: module.zero_grad())
        noise, users = ops.Noise(ctx.seed, ctx.device), train.shape[0]
        for _ in run_epochs(
            [each for each in module.train().parameters() if each.requires_grad],
            lambda nodes: module.loss(nodes[0], *(nodes[1:] - users)),
            ops.Sampler(train, self.batch, False, noise, ctx.device).epoch,
            lr=self.lr,
            epochs=self.epochs,
            ctx=ctx,
            noise=noise,
            group=ctx.group,
            capture=False,
            optimiser=optimiser,
        ):
            module.eval()
            if "vectors" in can:
                yield Deferred(partial(_of_vectors, module))
            else:
                yield _OfModule(module, users, ctx.device)
            module.train()


def _of_vectors(module: Any) -> Scorer:
    import torch

    with torch.no_grad():
        return Products.of_vectors(*(each.detach().float() for each in module.vectors()))


class _OfModule(Scorer):
    def __init__(self, module: Any, users: int, device: str) -> None:
        self._module, self._users, self._device = module, users, device

    def scores(self, users: slice) -> Tensor:
        import torch

        with torch.no_grad():
            asked = torch.arange(*users.indices(self._users), device=self._device)
            return self._module.scores(asked).to(torch.float32, copy=True)
