"""What every worker shares. It needs only NumPy, SciPy and torch, which each environment has."""

import json
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix

K = 20
ROUNDS, ENOUGH = 5, 2.0  # timed rounds, or fewer once they have taken this many seconds
WARM = 20.0  # seconds of a first round, from which loading kernels hardly counts
ROUND = 0.6  # seconds of steps, where an epoch is longer
SCORED_EPOCHS = 10
SAMPLED_USERS = 10_000  # of more, a peer ranks this many and its time is scaled up


@dataclass(frozen=True)
class Job:
    work: str  # "read", "epoch", "rank", or "fit" for fitting and then ranking
    model: str
    settings: dict[str, Any]  # under tuner's names
    source: str  # the data as tuner reads it
    folder: str  # its split, with users and items as tuner numbers them
    threads: int
    scored: bool  # whether to save the top K of `users`

    def pairs(self, part: str) -> np.ndarray:
        return np.load(Path(self.folder, f"{part}.npz"))["pairs"]

    def matrix(self, part: str = "train", rated: bool = False) -> csr_matrix:
        stored = np.load(Path(self.folder, f"{part}.npz"))
        values = stored["ratings"] if rated else np.ones_like(stored["ratings"])
        return csr_matrix((values, stored["pairs"].T))

    def split(self) -> Any:
        return pickle.loads(Path(self.folder, "split.pickle").read_bytes())

    def vectors(self, train: Any) -> tuple[np.ndarray, np.ndarray]:
        """Of users and of items. Each user's is near their items', as after training."""
        items = np.random.default_rng(0).standard_normal((train.shape[1], self.settings["dim"]))
        ones = csr_matrix((np.ones(train.nnz), train.indices, train.indptr), train.shape)
        users = ones @ items
        return users.astype(np.float32), (items + ones.T @ users / 64).astype(np.float32)


def sampled(users: int) -> np.ndarray:
    return np.arange(0, users, -(-users // SAMPLED_USERS))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object]) -> float:
    """The first round only warms up, unless it is so long that warming up does not matter."""
    first, times = seconds(work), list[float]()
    while first < WARM and len(times) < ROUNDS and sum(times) < ENOUGH:
        times.append(seconds(work))
    return statistics.median(times or [first])


def epoch_seconds[Batch](
    loader: Iterable[Batch], length: int, train: Callable[[Iterator[Batch]], object]
) -> float:
    """Time `train` on a fixed number of steps, scaled to an epoch of `length`."""
    batches = chain.from_iterable(repeat(loader))
    train(islice(batches, 1))
    steps = min(length, int(ROUND / seconds(lambda: train(islice(batches, 1)))) + 1)
    return median_seconds(lambda: train(islice(batches, steps))) * length / steps


@torch.no_grad()
def top_lists(train: Any, scores: Callable[[np.ndarray], Any]) -> np.ndarray:
    """The sampled users' best items outside train, in the plain way: dense blocks and `topk`."""
    users, lists = sampled(train.shape[0]), []
    for some in np.array_split(users, len(users) // 256 + 1):
        block = torch.as_tensor(scores(some))
        block[train[some].nonzero()] = -torch.inf
        lists.append(block.topk(K).indices.numpy())
    return np.concatenate(lists)


def ranked(train: Any, rank: Callable[[np.ndarray], np.ndarray], fit: float = 0) -> dict[str, Any]:
    """A result: the seconds of a `fit`, plus those of `rank` scaled to all users."""
    users, lists = sampled(train.shape[0]), []
    taken = median_seconds(lambda: lists.append(rank(users)))
    return {"seconds": fit + taken * train.shape[0] / len(users), "lists": lists[-1]}


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    """What `fit` returns, and its seconds."""
    latest = {}
    taken = median_seconds(lambda: latest.update(fitted=fit()))
    return latest["fitted"], taken


def status_bytes(name: str) -> int:
    (size,) = re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(size)


def serve(run: Callable[[Job], dict[str, Any]]) -> None:
    """Run the job in the first argument, and leave the result in the current folder."""
    job = Job(**json.loads(sys.argv[1]))
    torch.set_num_threads(job.threads)
    # Adam's moments for rarely seen rows decay into denormals, which would slow the peers.
    torch.set_flush_denormal(True)
    result = run(job)
    if (lists := result.pop("lists", None)) is not None:
        np.save("lists.npy", lists)
    # Unlike ru_maxrss, this starts afresh at exec.
    Path("result.json").write_text(json.dumps({"memory": status_bytes("VmHWM")} | result))
