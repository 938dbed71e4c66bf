"""How many trials fit on the nodes that there are: by cores, GPUs and the memory of both."""

import math
import time
from collections.abc import Sequence

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tuner.errors import InputError
from tuner.search.execution import autoscaler
from tuner.search.execution.demand import Demand, Node
from tuner.search.resources import gpu_memory
from tuner.search.resources.memory import Memory, fit_together
from tuner.settings import SearchSettings
from tuner_models.ops.constants import STREAMS

GPU_SHARE = 0.25


class Capacity:
    """With `cpu_models`, which a GPU does not help, the cores that GPUs leave get workers too."""

    def __init__(self, settings: SearchSettings, memory: Memory, cpu_models: bool = False) -> None:
        self._memory = memory
        self._limit, self._elastic = settings.workers or math.inf, bool(settings.cluster)
        live, types = _live_nodes(), autoscaler.node_types() if self._elastic else []
        gpus = settings.gpus_per_trial
        if gpus is None:
            nodes = *live.values(), *(each.resources for each in types)
            gpus = GPU_SHARE if any(x.get("GPU") for x in nodes) and settings.ranks == 1 else 0
        ranks, share = max(settings.ranks, int(gpus)), gpus and min(max(gpus, 1 / STREAMS), 1)
        self.demand = Demand(settings.cpus_per_trial, share, ranks)
        self.cpu_demand = self.demand._replace(gpus=0)
        self._cpu_models = bool(cpu_models and gpus and ranks == 1)
        self.autoscaler = autoscaler.Autoscaler(types, self.demand, settings.workers)
        self._gpu_bytes: dict[str, float] = {}  # of each node's smallest GPU
        self._count(live)
        unknown = sum(each.most for each in types if not each.resources) >= len(live)
        if not (self._slots or self.autoscaler.most or unknown):
            raise InputError(
                f"No node has, or can be started with, {self.demand} for a trial. "
                "Lower --cpus-per-trial, --gpus-per-trial or --ranks."
            )

    @property
    def slots(self) -> int:
        """How many trials with the `demand` can run at once. Beside them, `cpu_slots` more can."""
        if self._elastic and time.monotonic() > self._counted + autoscaler.LOOK_AGAIN:
            self._count(_live_nodes())
        return self._slots

    @property
    def idle_workers(self) -> dict[Demand, int]:
        """How many of each kind to keep between jobs. One too many may keep a rented node."""
        kept = 1 if self.autoscaler.most else max(1, self.cpu_slots)
        return {self.demand: 1, self.cpu_demand: kept} if self._cpu_models else {}

    def holds(self, needs: Sequence[int]) -> bool:
        """Whether trials that need these bytes may run at once. A GPU holds the same arrays."""
        per_gpu = int(1 / self.demand.gpus) if self.demand.gpus else 0
        return fit_together(
            needs, per_gpu, min(self._gpu_bytes.values(), default=math.inf)
        ) and all(memory.holds(needs, workers) for memory, workers in self._nodes)

    def __str__(self) -> str:
        most = self.autoscaler.most
        growth = f", up to {most} as nodes start" if most > self._slots else ""
        if self._slots < self._by_cores:
            growth += ", as many as fit in memory"
        others = f", and {self.cpu_slots} more for models that need no GPU" * bool(self.cpu_slots)
        return f"Workers: {self._slots}{growth}, each with {self.demand}{others}"

    def _count(self, live: dict[str, Node]) -> None:
        nodes = live.values()
        memories = [self._memory.on_node(node.get("memory", math.inf)) for node in nodes]

        def in_all(wanted: list[int]) -> int:
            return int(min(self._limit, sum(map(Memory.workers, memories, wanted))))

        wanted = [int(min(self._limit, self.demand.fits(node))) for node in nodes]
        self._by_cores, self._slots = int(min(self._limit, sum(wanted))), in_all(wanted)
        if self._cpu_models:  # less a core on each node, so that the GPUs never wait for one
            wanted = list(map(max, wanted, (self.cpu_demand.fits(node) - 1 for node in nodes)))
        workers = in_all(wanted)
        self.cpu_slots = workers - self._slots
        # Ray places workers by cores alone, so any node may get all that it has cores for.
        self._nodes = list(zip(memories, [min(each, workers) for each in wanted], strict=True))
        if 0 < self.demand.gpus < 1:
            self._gpu_bytes = {
                name: self._gpu_bytes.get(name) or self._measure_gpus(name)
                for name, node in live.items()
                if node.get("GPU")
            }
        self._counted = time.monotonic()

    def _measure_gpus(self, node: str) -> float:
        """Ray does not report their memory."""
        if not self._elastic:
            return gpu_memory.smallest()
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        task = ray.remote(gpu_memory.smallest).options(num_cpus=0, scheduling_strategy=there)
        try:
            return ray.get(task.remote(), timeout=60)
        except ray.exceptions.RayError:  # the node is gone again, or does not answer
            return math.inf


def _live_nodes() -> dict[str, Node]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
