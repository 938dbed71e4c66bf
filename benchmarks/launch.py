"""Run one system on one cell, in a process of its own that has only the cell's cores."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import commands, searches
from benchmarks.cells import OURS, Cell
from benchmarks.datasets import Prepared
from benchmarks.install_peers import interpreter
from benchmarks.workers.job import Job
from tuner import machine

THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON", "LK")
# What tuner does for itself during a fit. Without it, page faults would slow the peers.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
Result = dict[str, Any]

_floors: dict[tuple[str, int], Result] = {}  # several commands share one


def environment(threads: int) -> dict[str, str]:
    counts = [*(f"{pool}_NUM_THREADS" for pool in THREAD_POOLS), "POLARS_MAX_THREADS"]
    variables = os.environ | dict.fromkeys([*counts, "LK_NUM_BACKEND_THREADS"], str(threads))
    variables.pop("MLFLOW_TRACKING_URI", None)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile its imports
    return variables | {
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "LK_TORCH_COMPILE": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def launch(system: str, cell: Cell, threads: int, data: Prepared, folder: Path) -> Result:
    """`seconds`, `memory` in bytes and any `lists`. A failure raises, with the end of the log."""
    if cell.part == "commands":
        return _command(system, cell, threads, data, folder)
    folder.mkdir()
    source, split = str(data.source), str(data.folder)
    job = Job(cell.work, cell.model, cell.settings, source, split, threads, cell.scored)
    if cell.part == "search":
        words = searches.COMMANDS[system](job, folder)
        usage = _watch(system, words, threads, folder, **searches.search_environment(system))
        searches.check_trials(system, folder)
        return usage
    _watch(system, ["-m", f"benchmarks.workers.{system}", json.dumps(asdict(job))], threads, folder)
    lists = {"lists": np.load(file)} if (file := folder / "lists.npy").exists() else {}
    return json.loads((folder / "result.json").read_text()) | lists


def _command(system: str, cell: Cell, threads: int, data: Prepared, folder: Path) -> Result:
    """The faster of two runs, each in a fresh copy of what earlier commands left."""

    def words(line: str) -> list[str]:
        return commands.arguments(line, cell.data, str(data.source))

    if not (before := data.folder / "before").exists():
        before.mkdir()
        for line in commands.BEFORE:
            _watch(OURS, words(line), 2, before)
    line, floor = commands.COMMANDS[cell.work]
    if system != OURS and (floor, threads) in _floors:
        return _floors[floor, threads]
    needs_earlier = "search" not in line  # a first search also pays for a new MLflow store
    results = []
    for attempt in "ab":
        place = folder / attempt
        shutil.copytree(before, place) if needs_earlier else place.mkdir(parents=True)
        results.append(
            _watch(OURS, words(line) if system == OURS else ["-c", floor], threads, place)
        )
    best = min(results, key=lambda result: result["seconds"])
    return best if system == OURS else _floors.setdefault((floor, threads), best)


def _watch(system: str, words: list[str], threads: int, folder: Path, **variables: str) -> Result:
    """Wall time, and the peak of resident memory summed over the process and its descendants."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
    command = ["taskset", "-c", cores, str(interpreter(system)), *words]
    log, memory = folder / "log.txt", 0
    variables = environment(threads) | {"TUNER_CACHE_DIR": str(folder / "cache")} | variables
    if system == OURS:  # as its commands set them
        variables |= machine.IDLE_THREADS
    elif words[0] == "-m" and words[1].startswith("benchmarks."):
        variables |= KEEP_FREED_MEMORY
    start = time.perf_counter()
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output) as run,
    ):
        while run.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.25)
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(run.pid)
                family = [root, *root.children(recursive=True)]
                memory = max(memory, sum(process.memory_info().rss for process in family))
    if run.returncode:
        raise RuntimeError(f"{system} failed in {folder}:\n{log.read_text()[-4000:]}")
    return {"seconds": time.perf_counter() - start, "memory": memory}
