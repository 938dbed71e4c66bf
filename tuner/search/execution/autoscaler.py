"""The nodes that a cluster can start, how many of them a search asks for, and why none comes."""

import math
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import yaml
from ray.autoscaler.sdk import request_resources

from tuner.errors import SearchError
from tuner.results.budget import count, duration
from tuner.search.execution import ray_private
from tuner.search.execution.demand import Demand, Node

CLUSTER_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` leaves it on the head
LOOK_AGAIN = 2.0  # seconds between calls on the cluster
# A rented node is paid for while it starts and until its idle timeout, about five minutes each.
WORTH_A_NODE = 600.0
LONGEST_WAIT = 1800.0  # seconds without any worker, after which the search fails


class NodeType(NamedTuple):
    resources: Node  # empty under provider `local`, which learns them when a machine joins
    most: int


def node_types() -> list[NodeType]:
    """Those that the autoscaler may start, under `ray up` or KubeRay."""
    file, name = Path(CLUSTER_FILE).expanduser(), os.environ.get("RAY_CLUSTER_NAME")
    if name and (namespace := os.environ.get("RAY_CLUSTER_NAMESPACE")):  # KubeRay sets both
        config = ray_private.kuberay_config(name, namespace)
    else:
        config = yaml.safe_load(file.read_bytes()) if file.exists() else {}
    limit = config.get("max_workers", 0)
    return [
        NodeType(kind.get("resources", {}), most)
        for kind in config.get("available_node_types", {}).values()
        if (most := min(limit, kind.get("max_workers", limit)))
    ]


class Autoscaler:
    """`workers` is the user's own number of them, which is asked for however short the search."""

    def __init__(self, types: list[NodeType], demand: Demand, workers: int | None) -> None:
        self._demand, self._workers = demand, workers
        fitting = [(demand.fits(each.resources), each.most) for each in types]
        self.most = min(sum(slots * most for slots, most in fitting), workers or math.inf)
        self._per_node = min((slots for slots, _ in fitting if slots), default=0)
        self._asked, self._asked_at = 0, -math.inf
        self._announced = 0
        self._looked_at, self._status = -math.inf, ""

    def ask_for(self, jobs: float, seconds: float, slots: int) -> str:
        """Make room for the jobs that remain, given the `seconds` left and the `slots` there are.

        Returns what to tell the user. The watchdog withdraws the request.
        """
        wanted = int(min(jobs, self.most))
        if seconds < WORTH_A_NODE and not self._workers:
            wanted = min(wanted, slots or self._per_node)
        if wanted == self._asked or time.monotonic() < self._asked_at + LOOK_AGAIN:
            return ""
        request_resources(bundles=[self._demand.total] * wanted)
        self._asked, self._asked_at = wanted, time.monotonic()
        if wanted <= max(slots, self._announced):
            return ""
        self._announced = wanted
        nodes = count(math.ceil((wanted - slots) / self._per_node), "more node")
        span = f"at most {duration(round(seconds))}" if seconds < math.inf else "the whole search"
        return (
            f"Asking the autoscaler for {nodes}, to have {count(wanted, 'worker')}, for {span}. "
            "A node is also paid for while it starts, and until its idle timeout."
        )

    def why_no_worker(self, waited: float) -> str:
        """What to tell the user, if it is news. Raises after too long a wait."""
        if time.monotonic() < self._looked_at + LOOK_AGAIN:
            return ""
        self._looked_at, failures = time.monotonic(), _failures(ray_private.cluster_status())
        why = f" The autoscaler reports: {failures}" if failures else ""
        if waited > LONGEST_WAIT:
            raise SearchError(
                f"No worker has started in {duration(LONGEST_WAIT)}.{why}\n"
                "See `ray status -v`. Check the quota, or choose another node type or region."
            )
        before = self._status
        self._status = f"Waiting for a node, with the search's clock stopped.{why}"
        return "" if self._status == before else self._status


def _failures(status: str) -> str:
    """Each distinct one in the text of `ray status -v`, without its time or its instance."""
    section = status.partition("Recent failures:\n")[2].partition("\n\nResources\n")[0]
    section = re.sub(r" \((latest_attempt|instance_id|ip|no failures)[^)]*\)", "", section)
    return "; ".join(sorted({line.strip() for line in section.splitlines()} - {""}))
