"""A trained network with its graph and signals."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING

from tuner_models import ops
from tuner_models.scorers import Scorer

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.vnn.network import FilterNetwork, Inputs

# On the user graph, one pass over the items serves a band of users with this many scores.
BAND_CELLS = 1 << 24
CHUNK_CELLS = {"cpu": 1 << 16, "cuda": 1 << 22}  # nodes × samples in one call of the network


class Filtered(Scorer):
    """`units` holds the centre and the unit that turn signals back into ratings."""

    def __init__(
        self,
        network: FilterNetwork,
        inputs: Inputs,
        units: Tensor,
        on_users: bool,
        facts: dict[str, float] | None = None,
    ) -> None:
        self.network, self.inputs, self.units, self.on_users = network, inputs, units, on_users
        samples, nodes = inputs.signals.shape
        self._users, self._items = (nodes, samples) if on_users else (samples, nodes)
        self._band: tuple[range, Tensor] = range(0), units
        self._facts = facts or {}

    @property
    def facts(self) -> dict[str, float]:
        return self._facts

    def scores(self, users: slice) -> Tensor:
        return self._heads(users)[0].clone()

    def ratings(self, users: slice) -> Tensor:
        traits = self.inputs.node_traits, self.inputs.sample_traits
        of_users, of_items = traits if self.on_users else traits[::-1]
        centre, unit = self.units
        return centre + unit * (self._heads(users)[1] + of_users[0, users, None] + of_items[0])

    def _heads(self, users: slice) -> Tensor:
        """[heads, users, items], from the band last computed if that holds them."""
        start, stop, _ = users.indices(self._users)
        if start not in self._band[0] or stop > self._band[0].stop:
            blocks = BAND_CELLS // max(self._items * (stop - start), 1) if self.on_users else 1
            band = range(start, min(start + (stop - start) * max(blocks, 1), self._users))
            self._band = range(0), self.units  # freed before the next is made
            self._band = band, self._compute(band)
        band, heads = self._band
        return heads[:, start - band.start : stop - band.start]

    def _compute(self, users: range) -> Tensor:
        import torch

        from tuner_models.vnn.network import channels

        inputs = self.inputs
        heads = self.units.new_empty(len(self.network.readout), len(users), self._items)
        samples = range(self._items) if self.on_users else users
        nodes = slice(users.start, users.stop) if self.on_users else slice(None)
        by_sample = heads if self.on_users else heads.mT
        step = max(CHUNK_CELLS[heads.device.type] // inputs.signals.columns // 16, 1) * 16
        with torch.no_grad():
            for at in range(0, len(samples), step):
                chunk = slice(samples[at], min(samples[at] + step, samples.stop))
                x = channels(inputs.signals[chunk], inputs.rated)
                traits = inputs.sample_traits[:, chunk]
                by_sample[:, :, at : at + step] = self.network(inputs, x, traits, nodes)
        return heads

    def state(self) -> dict[str, Tensor]:
        import torch

        network = self.network
        state = {f"layer.{depth}": layer for depth, layer in enumerate(network.layers)}
        state |= {"readout": network.readout, "centre": network.centre, "spread": network.spread}
        state |= {"units": self.units, "form": torch.tensor([network.taps, self.on_users])}
        for name, value in vars(self.inputs).items():
            if isinstance(value, ops.Sparse):
                state |= {f"{name}.{part}": array for part, array in value.state().items()}
            else:
                state[name] = value
        return state

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Filtered:
        from tuner_models.vnn.network import FilterNetwork, Inputs

        def under(name: str) -> dict[str, Tensor]:
            return {
                k.removeprefix(f"{name}."): v for k, v in state.items() if k.startswith(f"{name}.")
            }

        taps, on_users = state["form"].tolist()
        layers = [state[f"layer.{depth}"] for depth in range(len(under("layer")))]
        network = FilterNetwork(layers, state["readout"], state["centre"], state["spread"], taps)
        parts: list = [
            state[field.name] if field.name in state else ops.Sparse.from_state(under(field.name))
            for field in fields(Inputs)
        ]
        return cls(network, Inputs(*parts), state["units"], bool(on_users))
