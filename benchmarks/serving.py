"""Lists from histories: `python -m benchmarks.serving STEP --data FOLDER --work FOLDER`.

quality      nDCG of users who were held out of training, as a share of theirs when trained on
prepare      fit each system on Gowalla, for `speed` and `load`
speed        one request, and all users, from histories with 1,000 exclusions, on one thread
load         8 clients against `mlflow models serve` for a minute
install      after `load`, build an environment from the MLflow model's own requirements
environment  serve the model from that environment

Peers run this file in their own environment, so tuner is imported only where it is used.
"""

import argparse
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from scipy.sparse import csr_matrix

K, EXCLUDED, REQUESTS, FOLDS, BLOCK = 20, 1000, 500, 5, 500
EPOCHS = 40
QUALITY = {
    "ml-100k": {"data": "ml-100k/u.data"},
    "Online Retail": {"data": "online-retail/retail.csv.gz", "where": "Quantity>0"},
}
FAMILIES = {
    "linear": ("ease", "gfcf"),
    "neighbourhood": ("rp3beta", "itemknn", "userknn"),
    "embedding": ("bprmf", "lightgcn"),
}
KINDS = {
    "neighbours": {
        "model": "itemknn",
        "params": {"neighbours": 200, "shrink": 0, "reverse": True},
        "epoch": 0,
    },
    "vectors": {
        "model": "lightgcn",
        "params": {"dim": 64, "layers": 3, "l2": 1e-4, "lr": 0.03, "batch": 32768},
        "epoch": 25,
    },
}
Serve = Callable[[list[list[str]]], Any]  # from histories to lists of item ids


def ndcg(lists: Any, truths: list[list[str]]) -> np.ndarray:
    """Of each user who has a held-out item."""
    gains = 1 / np.log2(np.arange(K) + 2)
    return np.array(
        [
            sum(gain for gain, item in zip(gains, row, strict=False) if item in truth)
            / gains[: len(truth)].sum()
            for row, truth in zip(lists, map(set, truths), strict=True)
            if truth
        ]
    )


def rows_of(matrix: Any, ids: np.ndarray) -> list[list[str]]:
    return [each.tolist() for each in np.split(ids[matrix.indices], matrix.indptr[1:-1])]


def export(out: Path, **flags: Any) -> Any:
    from tuner import load
    from tuner.evaluation import single
    from tuner.export.build import export_fit
    from tuner.settings import FitSettings

    if not (out / "export.json").exists():
        settings = FitSettings(out=out, device="cpu", **flags)
        export_fit(settings, single.fit(settings), lambda line: None)
    return load(out)


def export_point(out: Path, data: Path, like: Any) -> Any:
    """A point whose epoch is known, with one training."""
    from tuner import load
    from tuner.evaluation.single import Fitted
    from tuner.export.build import export_fit
    from tuner.results.point import Point
    from tuner.settings import FitSettings
    from tuner_models import model_class

    name, point = like["model"], Point(like["epoch"], {}, {})
    if not (out / "export.json").exists():
        fitted = Fitted(name, model_class(name)(**like["params"]), "cpu", point)
        export_fit(FitSettings(model=name, data=str(data), out=out), fitted, lambda line: None)
    return load(out)


def quality(given: argparse.Namespace) -> None:
    """Each family's best model on validation, at its defaults but for EPOCHS.

    Every user is held out once.
    """
    import pandas as pd

    for name, flags in QUALITY.items():
        flags, work = flags | {"data": str(given.data / flags["data"])}, given.work / name
        for family, models in FAMILIES.items():
            short = {"set": f"epochs={EPOCHS}"} if family == "embedding" else {}
            fits = {model: export(work / model, model=model, **flags, **short) for model in models}
            best = max(models, key=lambda model: fits[model].about["val"]["ndcg"])
            whole = fits[best]
            split, users = whole.split, whole.users
            histories, truths = rows_of(split.train, split.items), rows_of(split.test, split.items)
            trained = ndcg(whole.items[whole.lists(part="test")[0]], truths)
            fold, folded = np.random.default_rng(0).permutation(len(users)) % FOLDS, []
            for number in range(FOLDS):
                (folder := work / f"fold-{number}").mkdir(exist_ok=True)
                for part in "train", "val", "test":
                    row, column = getattr(split, part).tocoo().coords
                    pairs = pd.DataFrame({"user": users[row], "item": split.items[column]})
                    pairs[fold[row] != number].to_csv(folder / f"{part}.csv", index=False)
                model = export_point(work / f"{best}-{number}", folder, whole.about)
                held = np.flatnonzero(fold == number)
                items, _ = model.lists(history={users[at]: histories[at] for at in held})
                folded += ndcg(model.items[items], [truths[at] for at in held]).tolist()
            print(
                f"{name}, {family}: {best} has {trained.mean():.4f} when trained on and "
                f"{np.mean(folded):.4f} from histories, {np.mean(folded) / trained.mean():.1%}",
                flush=True,
            )


def prepare(given: argparse.Namespace) -> None:
    for kind, point in KINDS.items():
        split = export_point(given.work / kind, given.data / "gowalla", point).split
    items = split.items[: split.train.shape[1]]
    job = {
        "items": items.tolist(),
        "histories": rows_of(split.train, split.items),
        "truths": rows_of(split.val, split.items),
        "excluded": np.random.default_rng(0).choice(items, EXCLUDED, replace=False).tolist(),
    }
    (given.work / "job.json").write_text(json.dumps(job))
    for system in "implicit", "irspack":
        run_worker(given, "fit", system)


def run_worker(given: argparse.Namespace, step: str, system: str) -> None:
    from benchmarks.launch import environment

    python = sys.executable if system == "tuner" else given.peers
    command = [python, __file__, step, "--system", system, "--work", given.work]
    variables = environment(1) | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    subprocess.run(command, env=variables | {"PYTHONSAFEPATH": "1"}, check=True)


def matrix_of(histories: list[list[str]], index: dict[str, int]) -> csr_matrix:
    columns = np.array([index[item] for row in histories for item in row], np.int32)
    starts = np.cumsum([0, *map(len, histories)], dtype=np.int32)
    return csr_matrix((np.ones(len(columns)), columns, starts), (len(histories), len(index)))


def fit(given: argparse.Namespace) -> None:
    job = json.loads((given.work / "job.json").read_text())
    train = matrix_of(job["histories"], {item: at for at, item in enumerate(job["items"])})
    if given.system == "implicit":
        from implicit.als import AlternatingLeastSquares
        from implicit.nearest_neighbours import CosineRecommender

        als = AlternatingLeastSquares(
            64, regularization=10, alpha=30, iterations=10, random_state=0
        )
        models = [CosineRecommender(K=200), als]
        for model in models:
            model.fit(train, show_progress=False)
    else:
        from irspack import CosineKNNRecommender, IALSRecommender

        models = [
            CosineKNNRecommender(train, normalize=True, top_k=200).learn(),
            IALSRecommender(train, 64, alpha0=0.03, reg=3e-3, train_epochs=10).learn(),
        ]
    (given.work / f"{given.system}.pickle").write_bytes(pickle.dumps(models))


def server_of(system: str, kind: str, work: Path, job: dict[str, Any]) -> Serve:
    """Every system takes ids and gives ids, in the fastest way that it offers."""
    items, excluded = np.array(job["items"], object), job["excluded"]
    if system == "tuner":
        from tuner import load

        ours = load(work / kind)
        return lambda rows: ours.items[
            ours.lists(history={f"new {at}": x for at, x in enumerate(rows)}, exclude=excluded)[0]
        ]
    model = pickle.loads((work / f"{system}.pickle").read_bytes())[list(KINDS).index(kind)]
    index = {item: at for at, item in enumerate(items)}
    if system == "irspack" and kind == "neighbours":
        model._W = model.W.tocsr()  # or SciPy would convert it for each request

    def by_implicit(rows: list[list[str]]) -> Any:
        barred = np.fromiter(map(index.get, excluded), np.int32, len(excluded))
        users, options = np.arange(len(rows)), {"recalculate_user": kind == "vectors"}
        if len(rows) == 1 or kind == "vectors":
            asked = 0 if len(rows) == 1 else users
            found = model.recommend(
                asked, matrix_of(rows, index), K, filter_items=barred, **options
            )
            return items[np.atleast_2d(found[0])[:, :K]]
        matrix = matrix_of(rows, index)  # its batch is this loop too
        return [
            items[model.recommend(0, matrix[at], K, filter_items=barred)[0][:K]] for at in users
        ]

    def by_irspack(rows: list[list[str]]) -> Any:
        """Its `ItemIDMapper` is slower than this, as it looks up the exclusions for each user."""
        from irspack.utils.id_mapping import retrieve_recommend_from_score

        barred, lists = np.fromiter(map(index.get, excluded), np.int32, len(excluded)), []
        for start in range(0, len(rows), BLOCK):
            scores = model.get_score_cold_user_remove_seen(
                matrix_of(rows[start : start + BLOCK], index)
            )
            scores[:, barred] = -np.inf
            found = retrieve_recommend_from_score(scores, [], K, n_threads=1)
            lists += [[items[item] for item, _ in row] for row in found]
        return lists

    return by_implicit if system == "implicit" else by_irspack


def measure(given: argparse.Namespace) -> None:
    job, results = json.loads((given.work / "job.json").read_text()), {}
    histories = job["histories"]
    for kind in KINDS:
        serve, seconds = server_of(given.system, kind, given.work, job), []
        serve(histories[:1]), serve(histories[:BLOCK])
        for at in np.random.default_rng(1).choice(len(histories), REQUESTS):
            start = time.perf_counter()
            serve([histories[at]])
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        lists = serve(histories)
        results[kind] = {"one": np.median(seconds), "all": time.perf_counter() - start}
        results[kind]["ndcg"] = ndcg(lists, job["truths"]).mean()
        assert not set(job["excluded"]) & {item for row in lists for item in row}
    (given.work / f"{given.system}.json").write_text(json.dumps(results))


def speed(given: argparse.Namespace) -> None:
    results = {}
    for system in "tuner", "implicit", "irspack":
        run_worker(given, "measure", system)
        results[system] = json.loads((given.work / f"{system}.json").read_text())
    for kind in KINDS:
        ours, *peers = (each[kind] for each in results.values())
        for system, each in zip(results, (ours, *peers), strict=True):
            print(
                f"{kind}, {system}: one request {each['one'] * 1e6:,.0f} µs, "
                f"all users {each['all']:.2f} s, nDCG {each['ndcg']:.4f}"
            )
        one, every = (ours[key] / min(each[key] for each in peers) for key in ("one", "all"))
        print(
            f"{kind}: of the faster peer's time, {one:.2f} for one request and {every:.2f} for all"
        )


@contextmanager
def served(work: Path, programs: Path) -> Iterator[tuple[Callable[[Any], Any], list[Any]]]:
    """A way to post to the model, and requests with the answers that the library gives."""
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{work.resolve()}/mlflow.db"
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.chdir(work)
    from mlflow.artifacts import download_artifacts
    from mlflow.pyfunc import get_model_dependencies

    from tuner import load
    from tuner.export.publishing import log_model

    model, job = load("neighbours"), json.loads(Path("job.json").read_text())
    address, cases = log_model(Path("neighbours"), model.about), []
    shutil.copy(get_model_dependencies(address), "requirements.txt")
    for at, history in enumerate(job["histories"][:200]):
        events = [{"item": item, "rating": 1} for item in history] if at % 50 == 1 else history
        body = {"inputs": [{"user": "new", "history": events, "exclude": job["excluded"]}]}
        (items,), _ = model.lists(history={"new": history}, exclude=job["excluded"])
        cases.append((body, model.items[items].tolist()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(body: Any) -> Any:
        headers = {"Content-Type": "application/json"}
        asked = Request(f"http://127.0.0.1:{port}/invocations", json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(asked, timeout=60) as answer:
            return json.load(answer)["predictions"][0]["items"]

    model_folder = download_artifacts(address, dst_path=tempfile.mkdtemp(dir="."))
    command = [programs / "mlflow", "models", "serve", "-m", model_folder, "--env-manager", "local"]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = f"{programs}{os.pathsep}{os.defpath}"
    with (
        Path("server.log").open("w") as log,
        subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as server,
    ):
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                if server.poll() is not None:
                    raise RuntimeError(f"the server ended; see {log.name}")
                time.sleep(0.5)
            yield post, cases
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def load_test(given: argparse.Namespace) -> None:
    with served(given.work, Path(sys.executable).parent) as (post, cases):
        end = time.monotonic() + 60

        def client(at: int) -> list[tuple[float, bool]]:
            """An error ends the benchmark."""
            answers = []
            while (start := time.monotonic()) < end:
                body, expected = cases[(at := at + 7) % len(cases)]
                equal = post(body) == expected
                answers.append((time.monotonic() - start, equal))
            return answers

        with ThreadPoolExecutor(8) as pool:
            seconds, equal = np.concatenate(list(pool.map(client, range(8)))).T
    median, slow = np.quantile(seconds, [0.5, 0.99]) * 1000
    print(f"{len(equal):,} requests, no error, {equal.sum():,.0f} answers equal to the library's")
    print(f"Median {median:.0f} ms, 99th percentile {slow:.0f} ms")


def install(given: argparse.Namespace) -> None:
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], given.work / "env"
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
    wanted = ["--python", folder / "bin" / "python", "-r", given.work / "requirements.txt"]
    subprocess.run([*uv, "pip", "install", *wanted], check=True)


def environment(given: argparse.Namespace) -> None:
    with served(given.work, given.work.resolve() / "env" / "bin") as (post, cases):
        equal = sum(post(body) == expected for body, expected in cases)
    print(f"{equal} of {len(cases)} answers are equal to the library's")


def main() -> None:
    steps = {
        each.__name__: each
        for each in (quality, prepare, speed, install, environment, fit, measure)
    }
    steps["load"] = load_test
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=steps)
    parser.add_argument("--data", type=Path, help="holds ml-100k, online-retail and gowalla")
    parser.add_argument("--work", type=Path, required=True, help="keeps the fitted models")
    parser.add_argument("--peers", help="a Python that has implicit and irspack")
    parser.add_argument("--system", help=argparse.SUPPRESS)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    steps[given.step](given)


if __name__ == "__main__":
    main()
