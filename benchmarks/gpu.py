"""Our models against plain torch and PyG on one GPU: `python -m benchmarks.gpu --data DIR`.

Both sides start from the same weights, see the same triples and are judged by the same evaluator.
Needs no Ray, Optuna or MLflow.
"""

import argparse
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from tests.models.references import plain_fit
from tests.vnn.reference import plain_fit as plain_vnn
from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import run_trial
from tuner.machine import shared_work
from tuner_models import MODELS, model_class, ops
from tuner_models.base import Context, Model

CUDA = Context("cuda", cache=shared_work())
AUDIT_EPOCHS = 400
RATES = (1e-4, 5e-4, 1e-3, 5e-3)
SHAPES = tuple(itertools.product((256, 128, 64), (4, 3, 2, 1)))  # dim and layers, slowest first
TRAINED: dict[str, dict[str, Any]] = {
    "bprmf": {},
    "gcn": {"layers": 3},
    "gat": {"layers": 3},
    "ngcf": {"layers": 3},
    "dgcf": {"layers": 3},
    "lrgccf": {"layers": 3},
    "ultragcn": {"negatives": 300},
    "vnn": {},
}


class Plain:
    """Stands in for a model, with its plain reference as the fit."""

    def __init__(self, model: Any, sparse: bool) -> None:
        self.model, self.sparse, self.epochs = model, sparse, model.epochs
        self.earliest_stop, self.is_built_in = model.earliest_stop, model.is_built_in
        self.last_epoch = model.last_epoch

    def fit(self, train: Any, ctx: Context) -> Any:
        if type(self.model).__name__ == "VNN":
            return plain_vnn(self.model, train, ctx)
        return plain_fit(self.model, train, ctx, self.sparse)


@cache
def task_of(path: Path) -> Task:
    return Task(load(DataOptions(data=str(path))).split, ("ndcg", "aplt"), protocol="audit")


def trial(model: Any, path: Path) -> tuple[float, float]:
    """The wall time of one whole trial, set-up and evaluation included, and its validation nDCG."""
    task = task_of(path)
    ops.use_own_stream("cuda")
    started = time.perf_counter()
    ((point,),) = run_trial(model, task, CUDA, evaluations=1, strengths=1)
    return time.perf_counter() - started, point.val["ndcg"]


def epoch_seconds(model: Any, path: Path) -> float:
    """The fastest epoch after the first, since a busy host would flatter our ratio."""
    ends = []
    for _ in model.fit(task_of(path).split.train, CUDA):
        ops.wait("cuda")
        ends.append(time.perf_counter())
    return min(end - start for start, end in itertools.pairwise(ends))


def with_epochs(model: Model, epochs: int) -> Model:
    return model.model_copy(update={"epochs": epochs})


def fastest_plain(model: Model, path: Path, epochs: int) -> tuple[float, bool]:
    """The epoch time with the better of PyG's two adjacency formats, and whether that is CSR."""
    formats = (
        (False, True) if type(model).__name__ in ("LightGCN", "GCN", "NGCF", "LRGCCF") else (False,)
    )
    return min(
        (epoch_seconds(Plain(with_epochs(model, epochs), csr), path), csr) for csr in formats
    )


def lightgcn(**settings: Any) -> Model:
    return model_class("lightgcn")(**{"dim": 64, "layers": 3, "batch": 256, "lr": 1e-3} | settings)


@cache
def bandwidth() -> float:
    """Bytes read and written a second by a large copy."""
    from triton.testing import do_bench

    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / do_bench(lambda: target.copy_(source), return_mode="median") * 1e3


def floor(model: Any, path: Path) -> float:
    """The least seconds an epoch: Adam alone reads and writes the table and its two moments."""
    train = task_of(path).split.train
    return -(-train.nnz // model.batch) * 6 * 4 * sum(train.shape) * model.dim / bandwidth()


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def one_trial(args: argparse.Namespace) -> None:
    header("LightGCN trial", "plain s", "ours s", "ratio", "plain nDCG", "our nDCG", "× floor")
    cases = {"amazon-men": lightgcn(epochs=100), "gowalla": lightgcn(epochs=5, batch=2048)}
    for name, model in cases.items():
        path = args.data / name
        _, csr = fastest_plain(model, path, 2)
        trial(with_epochs(model, 1), path)
        (plain, plain_ndcg), (ours, ndcg) = trial(Plain(model, csr), path), trial(model, path)
        label = f"{name}, {getattr(model, 'epochs', 0)} epochs, {'CSR' if csr else 'edge list'}"
        row(
            label,
            plain,
            ours,
            plain / ours,
            plain_ndcg,
            ndcg,
            ours / model.epochs / floor(model, path),
        )


def other_models(args: argparse.Namespace) -> None:
    header("Epoch on Men", "plain ms", "ours ms", "ratio")
    path = args.data / "amazon-men"
    for name, settings in TRAINED.items():
        shared = {} if name == "vnn" else {"dim": 64, "batch": 256, "lr": 1e-3}
        model = model_class(name)(epochs=6, **shared, **settings)
        (plain, _), ours = fastest_plain(model, path, 4), epoch_seconds(model, path)
        row(name, plain * 1e3, ours * 1e3, plain / ours)


def agreement(args: argparse.Namespace) -> None:
    """Every model at its defaults, for two epochs if it trains."""
    header("Trial on Men", "CPU nDCG", "CUDA nDCG", "largest relative gap", "in")
    task = task_of(args.data / "amazon-men")
    for name in MODELS:
        model = model_class(name)()
        model = with_epochs(model, 2) if model.last_epoch else model
        cpu, cuda = (
            next(run_trial(model, task, Context(device, threads=4), evaluations=1, strengths=1))[
                0
            ].val
            for device in ("cpu", "cuda")
        )
        gap = max((abs(cuda[m] / cpu[m] - 1), m) for m in cpu if cpu[m] and m != "seconds")
        row(name, cpu["ndcg"], cuda["ndcg"], *gap)


def _warm_up(path: Path, everyone: Any) -> None:
    for dim in {dim for dim, _ in SHAPES}:
        trial(lightgcn(dim=dim, epochs=1), path)
    everyone.wait()


def pool_seconds(workers: int, models: list[Model], path: Path, processes: bool = False) -> float:
    """The wall time to run the models on warm workers: threads with a stream each, or processes."""
    spawn = multiprocessing.get_context("spawn")
    start: dict[str, Any] = {"initializer": _warm_up, "initargs": (path, spawn.Barrier(workers))}
    kind = partial(ProcessPoolExecutor, mp_context=spawn) if processes else ThreadPoolExecutor
    with kind(workers, **start) as pool:
        list(pool.map(abs, range(workers)))
        started = time.perf_counter()
        list(pool.map(trial, models, itertools.repeat(path)))
        return time.perf_counter() - started


def grid_of(epochs: int, rates: tuple[float, ...]) -> list[Model]:
    return [
        lightgcn(dim=dim, layers=layers, lr=lr, epochs=epochs)
        for dim, layers in SHAPES
        for lr in rates
    ]


def sharing(args: argparse.Namespace) -> None:
    header("12 trials of 100 epochs on Men", "seconds")
    path, models = args.data / "amazon-men", grid_of(100, RATES[:1])
    row("one at a time", pool_seconds(1, models, path))
    row("4 streams in one process", pool_seconds(4, models, path))
    row("4 processes", pool_seconds(4, models, path, processes=True))


def plain_grid_seconds(path: Path, epochs: int) -> float:
    """The plain loop would take an hour, so its epochs are timed and summed."""
    one_of_each = sum(fastest_plain(model, path, 3)[0] for model in grid_of(1, RATES[:1]))
    return one_of_each * len(RATES) * epochs


def grid(args: argparse.Namespace) -> None:
    header(
        "The audit's 48 LightGCNs on Men",
        "plain s",
        "ours s",
        "ratio",
        "our trials an hour",
        "× floor",
    )
    path, models = args.data / "amazon-men", grid_of(args.grid_epochs, RATES)
    plain, ours = plain_grid_seconds(path, args.grid_epochs), pool_seconds(4, models, path)
    least = sum(floor(model, path) for model in models) * args.grid_epochs
    row(
        f"{args.grid_epochs} epochs, 4 streams",
        plain,
        ours,
        plain / ours,
        3600 * len(models) / ours,
        ours / least,
    )


PARTS = {
    "trial": one_trial,
    "models": other_models,
    "sharing": sharing,
    "grid": grid,
    "agreement": agreement,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds amazon-men/ and gowalla/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--grid-epochs", type=int, default=AUDIT_EPOCHS)
    args = parser.parse_args()
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {bandwidth() / 1e12:.2f} TB/s"
    )
    torch.autograd.set_multithreading_enabled(False)  # spares the plain loops a thread switch
    for name in args.only:
        PARTS[name](args)


if __name__ == "__main__":
    main()
