"""Run one system on one job, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.install_peers import RECIPES, interpreter
from benchmarks.searches import COMMANDS, check_trials, search_environment
from benchmarks.workers.job import Job
from tuner.data.split import Split

THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON", "LK")
ENVIRONMENT = {f"{pool}_NUM_THREADS": "1" for pool in THREAD_POOLS} | {
    "LK_NUM_BACKEND_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "PYTHONPATH": str(Path(__file__).parents[1]),
    "LK_TORCH_COMPILE": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def write_peer_split(split: Split, folder: Path) -> None:
    """Held-out items unseen in train are dropped, or RecBole would make them nodes.

    A user who is left with none gets item 0, so that peers rank the same users as we do. No
    accuracy that a peer computes is reported.
    """
    folder.mkdir()
    for name, matrix in {"train": split.train, "validation": split.val, "test": split.test}.items():
        pairs = np.stack(matrix[:, : split.train.shape[1]].tocoo().coords, axis=1)
        emptied = np.setdiff1d(np.flatnonzero(np.diff(matrix.indptr)), pairs[:, 0])
        pairs = np.vstack([pairs, np.stack([emptied, 0 * emptied], axis=1)])
        np.savetxt(folder / f"{name}.tsv", pairs, "%d\t%d", header="user_id\titem_id", comments="")


def launch(system: str, job: Job, folder: Path) -> dict[str, Any]:
    """`seconds`, `memory` in bytes and any `lists`. A failure raises, with the end of the log."""
    folder.mkdir()
    python = str(interpreter(system)) if system in RECIPES else sys.executable
    if job.work == "search":
        usage = _watch(
            [python, *COMMANDS[system](job, folder)], folder, **search_environment(system)
        )
        check_trials(system, job, folder)
        return usage
    result = folder / "result.json"
    _watch(
        [python, "-m", f"benchmarks.workers.{system}", json.dumps(asdict(job)), str(result)], folder
    )
    return json.loads(result.read_text())


def _watch(command: list[str], folder: Path, **variables: str) -> dict[str, Any]:
    """Wall time, and the peak of resident memory summed over the process and its descendants."""
    log, memory = folder / "log.txt", 0
    environment = os.environ | ENVIRONMENT | variables
    environment.pop("MLFLOW_TRACKING_URI", None)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile its imports
    start = time.perf_counter()
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as run,
    ):
        while run.returncode is None:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(run.pid)
                family = [root, *root.children(recursive=True)]
                memory = max(memory, sum(process.memory_info().rss for process in family))
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.5)
    if run.returncode:
        raise RuntimeError(f"{' '.join(command[:3])} failed:\n{log.read_text()[-4000:]}")
    return {"seconds": time.perf_counter() - start, "memory": memory}
