"""The one epoch loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tuner_models import ops

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.base import Context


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
) -> Iterator[int]:
    """Minimise `loss` with Adam, yielding the number of each finished epoch.

    `batches` gives one epoch as [steps, ...], and `loss` gets one slice of it. On CUDA the step is
    captured as a graph, so `loss` must keep its shapes fixed and read no value back to the host.
    """
    optimiser = ops.Adam(parameters, lr, weight_decay)

    def step(batch: Tensor) -> None:
        loss(batch).backward()
        optimiser.step()
        if noise:
            noise.advance()

    def draw() -> Tensor:
        drawn = batches()
        if noise:
            noise.advance()
        return drawn

    with ops.repeated(step, ctx.device) as run:
        upcoming = draw()
        for epoch in range(1, epochs + 1):
            run(upcoming)
            if epoch < epochs:
                upcoming = draw()  # queued while a card is still busy with this epoch
            yield epoch
