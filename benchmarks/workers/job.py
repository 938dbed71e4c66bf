"""What every worker shares. It needs only NumPy and torch, which each environment has."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

K = 20
Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Job:
    work: str  # "epoch", "rank", or "fit" for fitting and then ranking
    model: str
    settings: dict[str, Any]  # under tuner's names
    source: str  # the data as tuner reads it
    folder: str  # the same split for the peers, with users and items as tuner numbers them
    rounds: int  # timed rounds, after one to warm up
    steps: int | None  # steps in a round; None for a whole epoch
    lists: bool  # whether to return each user's top K after the last round

    def pairs(self, part: str) -> np.ndarray:
        return np.loadtxt(Path(self.folder) / f"{part}.tsv", dtype=np.int64, skiprows=1)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def median_seconds(work: Callable[[], object], rounds: int) -> float:
    work()
    return statistics.median(seconds(work) for _ in range(rounds))


def epoch_seconds(
    job: Job, loader: Iterable[Batch], length: int, train: Callable[[Iterator[Batch]], object]
) -> float:
    """Time `train` on a round's batches, scaled to an epoch of `length` steps."""
    batches, steps = chain.from_iterable(repeat(loader)), job.steps or length
    return median_seconds(lambda: train(islice(batches, steps)), job.rounds) * length / steps


@torch.no_grad()
def top_lists(job: Job, scores: Callable[[slice], torch.Tensor]) -> list[list[int]]:
    """Rank in one plain way for every system, leaving out train items."""
    users, items = job.pairs("train").T
    lists = []
    for start in range(0, users.max() + 1, 256):
        stop = min(start + 256, users.max() + 1)
        block, inside = scores(slice(start, stop)), (start <= users) & (users < stop)
        block[users[inside] - start, items[inside]] = -torch.inf
        lists += block.topk(K).indices.tolist()
    return lists


def serve(run: Callable[[Job], dict[str, Any]]) -> None:
    """Run the job in the first argument, and write the result to the file in the second."""
    torch.set_num_threads(1)
    # Adam's moments for rarely seen rows decay into denormals, which would slow the peers.
    torch.set_flush_denormal(True)
    result = run(Job(**json.loads(sys.argv[1])))
    if torch.get_num_threads() != 1:
        raise RuntimeError("the system raised torch's thread count, which spoils its CPU time")
    # Unlike ru_maxrss, this starts afresh at exec.
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    Path(sys.argv[2]).write_text(json.dumps({**result, "memory": 1024 * int(peak)}))
