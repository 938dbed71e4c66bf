"""The one epoch loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from tuner_models import ops

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.base import Context, ProcessGroup


class Optimiser(Protocol):
    def step(self) -> object:
        """Apply the gradients and clear them."""


def run_epochs(
    parameters: Sequence[Tensor],
    loss: Callable[[Tensor], Tensor],
    batches: Callable[[], Tensor],
    *,
    lr: float,
    epochs: int,
    ctx: Context,
    noise: ops.Noise | None = None,
    weight_decay: float = 0.0,
    group: ProcessGroup | None = None,
    summed: bool = False,
    capture: bool = True,
    optimiser: Optimiser | None = None,
) -> Iterator[int]:
    """Minimise `loss` with `optimiser` or else Adam, yielding the number of each finished epoch.

    `batches` gives one epoch as [steps, ...], and `loss` gets one slice of it. To `capture` the
    step as a CUDA graph, `loss` must keep its shapes fixed and read no value back to the host.

    The ranks of a `group` draw the same batches and split each along its last axis, over which
    `loss` is a mean unless it is `summed`.
    """
    optimiser = optimiser or ops.Adam(parameters, lr, weight_decay)

    def step(batch: Tensor) -> None:
        if group:
            _backward_together(parameters, loss, batch, group, summed)
        else:
            loss(batch).backward()
        optimiser.step()
        if noise:
            noise.advance()

    def draw() -> Tensor:
        drawn = batches()
        if noise:
            noise.advance()
        return drawn

    with ops.repeated(step, ctx.device, capture=capture and not group) as run:
        upcoming = draw()
        for epoch in range(1, epochs + 1):
            if group:
                group.start_epoch()
            run(upcoming)
            if epoch < epochs:
                upcoming = draw()  # queued while a GPU is still busy with this epoch
            yield epoch


def _backward_together(
    parameters: Sequence[Tensor],
    loss: Callable[[Tensor], Tensor],
    batch: Tensor,
    group: ProcessGroup,
    summed: bool,
) -> None:
    """Leave the whole batch's gradient on every rank, so that all take the same step."""
    from torch.distributed import all_reduce

    if batch.shape[-1] < group.size:
        raise ValueError(f"a batch of {batch.shape[-1]} cannot be split over {group.size} ranks")
    own = batch.tensor_split(group.size, -1)[group.rank].contiguous()
    (loss(own) * (1 if summed else own.shape[-1] / batch.shape[-1])).backward()
    for parameter in parameters:
        parameter.grad = ops.gradient(parameter).contiguous()
        all_reduce(parameter.grad)
