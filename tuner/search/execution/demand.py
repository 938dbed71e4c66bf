"""What one trial needs of a node."""

from collections.abc import Mapping
from typing import NamedTuple

from tuner.results.budget import count

Node = Mapping[str, float]  # Ray's resources


class Demand(NamedTuple):
    """A trial has `ranks` processes on one node, each with `cpus` cores and `gpus` of a GPU."""

    cpus: int
    gpus: float
    ranks: int

    @property
    def bundles(self) -> list[dict[str, float]]:
        return [{"CPU": self.cpus, "GPU": self.gpus}] * self.ranks

    @property
    def total(self) -> dict[str, float]:
        whole = {"CPU": self.cpus * self.ranks, "GPU": self.gpus * self.ranks}
        return {name: amount for name, amount in whole.items() if amount}

    def fits(self, node: Node) -> int:
        processes = int(node.get("CPU", 0) // self.cpus)
        if self.gpus:
            processes = min(processes, int(node.get("GPU", 0)) * int(1 / self.gpus))
        return processes // self.ranks

    def __str__(self) -> str:
        gpus = f" and {self.gpus * self.ranks:g} GPU{'s' * (self.ranks > 1)}" if self.gpus else ""
        ranks = f" in {self.ranks} ranks" if self.ranks > 1 else ""
        return f"{count(self.cpus * self.ranks, 'core')}{gpus}{ranks}"
