"""What starting costs, what the driver spends on a trial, and what a second core gains.

python -m benchmarks.scale start --data FILE         # a search of one trial, against the imports
python -m benchmarks.scale driver --data demo:15000  # 1,000 trials of about 0.1 s
python -m benchmarks.scale cores --data FILE         # one grid of LightGCNs, on 1 core and on 2
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from itertools import product
from pathlib import Path
from statistics import mean, median

import psutil

from tuner import machine
from tuner.results.result import Result
from tuner.search.plan import prepare
from tuner.search.run import run
from tuner.settings import SearchSettings, resolve

GRID = "lr=0.001,0.002,0.003,0.004,0.006,0.008 l2=0.0001,0.001,0.01 dim=64 layers=3"
GRID += " batch=2048 epochs=50 draw=interactions layer_weights=mean"


def start(data: str) -> None:
    """Each search has a new folder, and so a new MLflow store."""
    commands = {
        "imports": ["-c", "import torch, numba, ray.tune, optuna, mlflow"],
        "search": ["-m", "tuner", "search", "--data", data, "--trials=1"],
    }
    seconds = {name: [] for name in commands}
    for seed, (name, words) in product(range(3), commands.items()):
        with tempfile.TemporaryDirectory() as folder:
            command, began = [sys.executable, *words, f"--seed={seed}"], time.time()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds[name].append(round(time.time() - began, 2))
    print(seconds, f"{median(seconds['search']) / median(seconds['imports']):.2f} times")


def driver(data: str, trials: int, objectives: str) -> None:
    machine.take_over_process()  # as the command does
    marks = {}

    def note(result: Result) -> None:
        if (done := len(result.trials)) in (100, trials - 100, trials) and done not in marks:
            memory = psutil.Process().memory_info().rss
            marks[done] = time.thread_time(), time.process_time(), time.time(), memory

    flags = {"data": data, "models": "rp3beta", "trials": trials, "objectives": objectives}
    result = run(prepare(resolve(SearchSettings, flags, {})), on_change=note).result
    print(f"MLflow had caught up {time.time() - marks[trials][2]:.1f} s after the last trial")
    print(f"A trial takes {mean(trial.seconds for trial in result.trials[100:]):.3f} s")
    for first in 100, trials - 100:
        main, whole, wall, memory = (
            b - a for a, b in zip(marks[first], marks[trials], strict=True)
        )
        count, points = trials - first, sum(len(trial.points) for trial in result.trials[first:])
        print(
            f"Trials {first} to {trials}, each: "
            f"{1e3 * main / count:.1f} ms to schedule and sample, "
            f"{1e3 * whole / count:.1f} ms with MLflow's and Ray's threads, "
            f"{1e3 * wall / count:.0f} ms of wall time, "
            f"{points / count:.1f} points, {memory / points / 1e3:.1f} kB a point"
        )


def cores(data: str) -> None:
    command = [sys.executable, "-m", "tuner", "search", "--data", data, "--models=lightgcn"]
    command += ["--sampler=grid", "--evaluations=1", *(f"--set={each}" for each in GRID.split())]
    seconds = []
    for count in 1, 2:
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
        Path(str(count)).mkdir()
        began = time.time()
        done = subprocess.run(
            ["taskset", "-c", allowed, *command], cwd=str(count), check=True, capture_output=True
        )
        seconds.append(time.time() - began)
        print(f"{count}: {seconds[-1]:.1f} s. {done.stdout.decode().splitlines()[0]}")
    print(f"Two cores are {seconds[0] / seconds[1]:.2f} times as fast, from command to exit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["start", "driver", "cores"])
    parser.add_argument("--data", required=True)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--objectives", default="ndcg,aplt")
    options = parser.parse_args()
    data = str(path.resolve()) if (path := Path(options.data)).exists() else options.data
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if options.part == "driver":
            driver(data, options.trials, options.objectives)
        else:
            (start if options.part == "start" else cores)(data)


if __name__ == "__main__":
    main()
