"""Hypervolume and nDCG against wall time: tuner's search beside three others.

    python -m benchmarks.front run --data DIR ARM...    # writes benchmarks/fronts/*.csv
    python -m benchmarks.front show                     # the table, and its plot in docs/

One search runs at a time, on two cores. All read the same split, and the seed is the search's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from scipy.sparse import save_npz

from benchmarks import curves
from benchmarks.launch import environment
from tuner.data import DataOptions, load, write_split

CORES, WORKERS = 2, Path(__file__).parent / "workers"
DATA = {
    "men": {"data": "amazon-men"},
    "ml-100k": {"data": "ml-100k/u.data"},
    "lastfm": {"data": "lastfm-hetrec/user_artists.dat"},
    "gowalla": {"data": "gowalla", "resplit": True},
    "book": {"data": "amazon-book-test-part/test.txt"},
}


class Arm(NamedTuple):
    seconds: int  # after which it is stopped, whatever its own budget
    sets: tuple[str, ...]
    flags: tuple[str, ...] = ()  # of `tuner search`


SMALL, LARGE = ("men", "ml-100k"), ("gowalla", "book")
ARMS = {
    "stock": Arm(600, SMALL),
    "irspack": Arm(300, ("lastfm", "ml-100k", "gowalla")),
    "release": Arm(600, LARGE, ("--time=10m",)),
    "default": Arm(120, ("lastfm", "ml-100k", *LARGE)),
    "lightgcn": Arm(30, SMALL, ("--models=lightgcn",)),
    "no-halving": Arm(30, SMALL, ("--models=lightgcn", "--no-halving")),
}


def write_data(name: str, data: Path, folder: Path) -> None:
    loaded = load(DataOptions(**DATA[name] | {"data": data / DATA[name]["data"]}))
    write_split(loaded.split, folder / "split", loaded.held_out)
    for part in "train", "val":
        save_npz(folder / part, getattr(loaded.split, part))


def run(name: str, data: Path, seed: int, options: argparse.Namespace, out: Path) -> None:
    """The clock starts with the process, and the cache of shared work starts empty."""
    seconds = options.seconds or ARMS[name].seconds
    with tempfile.TemporaryDirectory() as folder:
        points, log = Path(folder, "points.jsonl"), Path(folder, "log.txt")
        variables = environment(CORES if name == "irspack" else 1) | {"TUNER_CACHE_DIR": folder}
        words: list[Any] = [sys.executable, "-P", WORKERS / "search.py", points, seconds]
        words += ["--data", data / "split", "--seed", seed, *ARMS[name].flags]
        if name == "release":
            roots = (options.release.resolve() / each for each in ("", "models", "metrics"))
            variables["PYTHONPATH"] = os.pathsep.join(map(str, roots))
        elif name == "stock":
            words = [sys.executable, "-m", "benchmarks.workers.stock", data, seed, seconds, points]
        elif name == "irspack":
            words = [options.peers, "-P", WORKERS / "irspack.py", data, seed, seconds, points]
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:CORES]))
        command, start = ["taskset", "-c", cores, *map(str, words)], time.time()
        with log.open("w") as file:
            done = subprocess.run(command, cwd=folder, env=variables, stdout=file, stderr=file)
        if done.returncode not in (0, 130):
            raise RuntimeError(f"{out.stem} failed:\n{log.read_text()[-4000:]}")
        print(f"{out.stem}: ended after {time.time() - start:.0f} s", flush=True)
        curves.save(out, map(json.loads, points.read_text().splitlines()), start, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "show"])
    parser.add_argument("arms", nargs="*", metavar="ARM", help=", ".join(ARMS))
    parser.add_argument("--data", type=Path, help="as for the other benchmarks")
    parser.add_argument("--sets", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--seconds", type=int, help="in place of each arm's own")
    parser.add_argument("--release", type=Path, help="a checkout of version 0.1.0")
    parser.add_argument("--peers", help="a Python that has irspack and Optuna")
    options = parser.parse_args()
    if options.action == "show":
        curves.show()
        return
    for data in options.sets:
        if arms := [name for name in options.arms if data in ARMS[name].sets]:
            with tempfile.TemporaryDirectory() as folder:
                write_data(data, options.data, Path(folder))
                for seed, name in product(options.seeds, arms):
                    run(name, Path(folder), seed, options, curves.path(name, data, seed))


if __name__ == "__main__":
    main()
