"""The newer models: `python -m benchmarks.strongest PART --data DIR [--peers PYTHON]`.

published  test accuracy on Gowalla's published split, with the whole command's time and memory
softmax    how soon LightGCN with the softmax loss reaches the best nDCG of BPR
ials       an epoch, against implicit and irspack, which the Python of --peers must have
sparse     sparse EASE on a large catalogue, and against the dense one where that fits

Peers run this file in their own environment, so tuner is imported only where it is used.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

PUBLISHED = {
    "chebycf": "rank=512 order=8 flatness=1.5 alpha=0.2 item_power=0.4",
    "lightgcn": "loss=softmax layers=1 temperature=0.12 rho=0.84 l2=1e-5 negatives=511 "
    "batch=16384 lr=0.005 epochs=50",
}
LOSSES = {"bpr": {"epochs": 60, "l2": 1e-4}, "softmax": {"epochs": 10}}
SMALL = "ml-100k/u.data", "lastfm-hetrec/user_artists.dat", "amazon-men"
DAN = "l2=2 dropout=0.5 user_power=0.15 item_power=0 input_power=0.1 popularity=-0.1"
EPOCHS, ALPHA, L2 = 8, 0.03, 3e-3


def fit(data: Path, model: str, settings: str, *flags: str) -> tuple[dict[str, Any], str]:
    """What `tuner fit` prints, and its time and memory, with nothing cached."""
    command = [sys.executable, "-m", "tuner", "fit", "--data", data, "--model", model, "--json"]
    command += [*flags, *(f"--set={each}" for each in settings.split())]
    with tempfile.TemporaryDirectory() as cache:
        began, variables = time.time(), os.environ | {"TUNER_CACHE_DIR": cache}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, env=variables, **pipes)
        found, (*_, usage) = json.load(process.stdout), os.wait4(process.pid, 0)
    return found, f"{time.time() - began:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def published(given: argparse.Namespace) -> None:
    for model, settings in PUBLISHED.items():
        found, cost = fit(given.data / "gowalla", model, settings, "--no-validation")
        test = found["test"]
        print(f"{model}: Recall {test['recall']:.4f}, nDCG {test['ndcg']:.4f}; {cost}", flush=True)


def task_of(data: Path) -> Any:
    from tuner.data import DataOptions, load
    from tuner.evaluation.task import Task

    return Task(load(DataOptions(data=data / "gowalla", resplit=True)).split, ("ndcg",))


def curve(data: Path, loss: str) -> list[tuple[float, float]]:
    """Seconds of training on one core, and validation nDCG, at the settings that a search starts
    from."""
    from tuner.evaluation.trial import retrain
    from tuner.results.space import Space
    from tuner_models.base import Context, Shape

    task = task_of(data)
    space = Space.of("lightgcn").suited(shape := Shape.of(task.split.train))
    start = space.portfolio(shape)[0] if loss == "softmax" else space.defaults()
    last = LOSSES[loss]["epochs"]
    epochs = range(last // 10, last + 1, last // 10)
    fits = retrain(space.build(start | LOSSES[loss]), task, Context(), epochs)
    return [(fit.plain.val["seconds"], fit.plain.val["ndcg"]) for fit in fits]


def softmax(given: argparse.Namespace) -> None:
    with ProcessPoolExecutor(2) as pool:
        curves = dict(zip(LOSSES, pool.map(partial(curve, given.data), LOSSES), strict=True))
    for loss, points in curves.items():
        print(loss, *(f"{seconds:.0f} s: {ndcg:.4f};" for seconds, ndcg in points))
    slow, best = max(curves["bpr"], key=lambda point: point[1])
    quick = next((seconds for seconds, ndcg in curves["softmax"] if ndcg >= best), np.inf)
    print(f"BPR's best is {best:.4f}. Softmax has it {slow / quick:.1f} times sooner.")


def ials(given: argparse.Namespace) -> None:
    from benchmarks.launch import environment
    from tuner.evaluation.sweep import Evaluation
    from tuner_models import ops
    from tuner_models.base import Context
    from tuner_models.scorers import Products

    task = task_of(given.data)
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(Path(folder, "train.npz"), ops.binary(task.split.train))
        for dim in 64, 256:
            for system in "tuner", "implicit", "irspack":
                python = sys.executable if system == "tuner" else given.peers
                command = [python, __file__, "epochs", "--data", folder, f"--of={system}:{dim}"]
                variables = environment(1) | {"PYTHONSAFEPATH": "1"}
                subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
                saved = np.load(Path(folder, "fit.npz"))
                scorer = Products.of_vectors(*(ops.dense(saved[x], "cpu") for x in "ui"))
                ndcg = Evaluation(scorer, task, Context(), 0, 0).plain.val["ndcg"]
                print(f"{dim} dimensions, {system}: {saved['s']:.3f} s an epoch, nDCG {ndcg:.4f}")


def epochs(given: argparse.Namespace) -> None:
    """All three take three conjugate-gradient steps. implicit does not scale its penalty."""
    system, dim = given.of.split(":")
    train, dim = sparse.csr_matrix(sparse.load_npz(given.data / "train.npz")), int(dim)

    def learn(count: int) -> tuple[Any, Any]:
        if system == "implicit":
            from implicit.als import AlternatingLeastSquares

            penalty = L2 * (train.nnz / train.shape[0] / ALPHA + train.shape[1])
            model = AlternatingLeastSquares(dim, penalty, 1 + 1 / ALPHA, iterations=count)
            model.fit(train, show_progress=False)
            return model.user_factors, model.item_factors
        if system == "irspack":
            from irspack import IALSRecommender

            model = IALSRecommender(train, dim, ALPHA, L2, train_epochs=count, n_threads=1).learn()
            return model.get_user_embedding(), model.get_item_embedding()
        import torch

        from tuner_models.base import Context
        from tuner_models.classic.ials import IALS

        torch.set_num_threads(1)
        model = IALS(dim=dim, alpha=ALPHA, l2=L2, epochs=count)
        *_, scorer = model.fit(sparse.csr_array(train), Context())
        return scorer.factors[0], scorer.factors[1].T

    learn(1)
    began, (users, items) = time.perf_counter(), learn(EPOCHS)
    np.savez(given.data / "fit.npz", u=users, i=items, s=(time.perf_counter() - began) / EPOCHS)


def sparse_ease(given: argparse.Namespace) -> None:
    found, cost = fit(given.data / "amazon-book-test-part/test.txt", "ease", DAN)
    print(f"Amazon-Book's part: validation nDCG {found['val']['ndcg']:.4f}; {cost}", flush=True)
    for data in SMALL:
        dense, approximate = (
            fit(given.data / data, "ease", f"{DAN} neighbours={count}")[0]["val"]["ndcg"]
            for count in (0, 100)
        )
        print(f"{data}: dense {dense:.4f}, sparse {approximate:.4f}, {approximate / dense:.1%}")


def main() -> None:
    parts = {each.__name__: each for each in (published, softmax, ials, epochs)}
    parts["sparse"] = sparse_ease
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers")
    parser.add_argument("--of", help=argparse.SUPPRESS)
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()
