"""What one trial needs, and how many fit on the cluster: now, and once it has grown."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import ray
import yaml
from ray.autoscaler.sdk import request_resources

from tuner.errors import InputError
from tuner.results.budget import count
from tuner.search.resources.memory import Memory
from tuner.settings import SearchSettings
from tuner_models.ops.constants import STREAMS

GPU_SHARE = 0.25
LOOK_AGAIN = 2.0  # seconds between counts of the cluster's nodes
CLUSTER_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` leaves it on the head

Node = Mapping[str, float]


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


class Capacity:
    def __init__(self, settings: SearchSettings, memory: Memory) -> None:
        self._memory = memory
        self._limit, self._elastic = settings.workers or math.inf, bool(settings.cluster)
        live, launchable = _live_nodes(), _launchable_nodes() if self._elastic else []
        gpus = settings.gpus_per_trial
        if gpus is None:
            any_gpu = any(node.get("GPU") for node in (*live, *(node for node, _ in launchable)))
            gpus = GPU_SHARE if any_gpu and settings.ranks == 1 else 0
        gpus = gpus and max(gpus, 1 / STREAMS)
        ranks = max(settings.ranks, int(gpus))
        self.demand = Demand(settings.cpus_per_trial, min(gpus, 1), ranks)
        self._ceiling = sum(self.demand.fits(node) * most for node, most in launchable)
        self._count(live)
        self._asked, self._asked_at = 0, -math.inf
        # Provider `local` learns what a machine has only when it joins.
        unknown = sum(most for node, most in launchable if not node) >= len(live)
        if not (self._slots or self._ceiling or unknown):
            raise InputError(
                f"No node has, or can be started with, {self.demand} for a trial. "
                "Lower --cpus-per-trial, --gpus-per-trial or --ranks."
            )

    @property
    def slots(self) -> int:
        """How many trials can run at once on the nodes that there are."""
        if self._elastic and time.monotonic() > self._counted + LOOK_AGAIN:
            self._count(_live_nodes())
        return self._slots

    def holds(self, needs: Sequence[int]) -> bool:
        """Whether trials that need these bytes may run at once."""
        return all(memory.holds(needs, workers) for memory, workers in self._nodes)

    def ask_for(self, jobs: float) -> None:
        """Have the autoscaler make room for that many. The watchdog withdraws the request."""
        wanted = int(min(jobs, self._limit, self._ceiling))
        if wanted != self._asked and time.monotonic() > self._asked_at + LOOK_AGAIN:
            request_resources(bundles=[self.demand.total] * wanted)
            self._asked, self._asked_at = wanted, time.monotonic()

    def __str__(self) -> str:
        most = int(min(self._limit, self._ceiling))
        growth = f", up to {most} as nodes start" if most > self._slots else ""
        if self._slots < self._by_cores:
            growth += ", as many as fit in memory"
        return f"Workers: {self._slots}{growth}, each with {self.demand}"

    def _count(self, nodes: list[Node]) -> None:
        wanted = [int(min(self._limit, self.demand.fits(node))) for node in nodes]
        memories = [self._memory.on_node(node.get("memory", math.inf)) for node in nodes]
        workers = list(map(Memory.workers, memories, wanted))
        # Ray places workers by cores alone, so any node may get all that it has cores for.
        self._nodes = list(zip(memories, [min(each, sum(workers)) for each in wanted], strict=True))
        self._by_cores, self._slots = (
            int(min(self._limit, sum(each))) for each in (wanted, workers)
        )
        self._counted = time.monotonic()


def _live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _launchable_nodes() -> list[tuple[Node, int]]:
    """The autoscaler's node types, each with the most workers that it may start."""
    file = Path(CLUSTER_FILE).expanduser()
    config = yaml.safe_load(file.read_bytes()) if file.exists() else {}
    limit = config.get("max_workers", 0)
    return [
        (kind.get("resources", {}), most)
        for kind in config.get("available_node_types", {}).values()
        if (most := min(limit, kind.get("max_workers", limit)))
    ]
