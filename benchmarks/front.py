"""Hypervolume against wall time: the default search beside a stock recipe and plain TPE.

    python -m benchmarks.front run --data DIR ARM...    # writes benchmarks/fronts/*.csv
    python -m benchmarks.front show                     # the tables, and their plot in docs/

Each search is pinned to one core, and as many run side by side as there are cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from benchmarks import curves
from benchmarks.launch import environment

DATA = {
    "men": "amazon-men",
    "ml-100k": "ml-100k/u.data",
    "lastfm": "lastfm-hetrec/user_artists.dat",
}


class Arm(NamedTuple):
    seconds: int
    stock_model: str = ""  # for the stock recipe; else tuner searches, with these flags
    flags: dict[str, Any] | None = None
    without: str = ""


LIGHTGCN = {"models": "lightgcn"}
ARMS = {
    "stock": Arm(600, f"{Path(__file__).parent / 'workers' / 'pyg.py'}:PygLightGCN"),
    "plain": Arm(600, "lightgcn"),
    "default": Arm(200, flags=LIGHTGCN),
    "no-halving": Arm(120, flags=LIGHTGCN | {"halving": False}),
    "no-filling": Arm(120, flags=LIGHTGCN | {"strengths": 9}),
    "flat": Arm(120, flags=LIGHTGCN | {"flat": True}),
    "all": Arm(120, flags={}),
    "all-no-costs": Arm(120, flags={}, without="costs"),
}


def command(arm: Arm, data: Path, seed: int, points: Path) -> list[Any]:
    if arm.flags is None:
        return ["benchmarks.workers.stock", arm.stock_model, data, seed, arm.seconds, points]
    flags = {"data": str(data), "seed": seed, "time": arm.seconds, **arm.flags}
    return ["benchmarks.workers.search", points, arm.without, json.dumps(flags)]


def run(arm: Arm, data: Path, seed: int, core: int, out: Path) -> None:
    """The clock starts with the process, and the cache of shared work starts empty."""
    with tempfile.TemporaryDirectory() as folder:
        points, log = Path(folder, "points.jsonl"), Path(folder, "log.txt")
        words = [
            "taskset",
            "-c",
            core,
            sys.executable,
            "-m",
            *command(arm, data, seed, points),
        ]
        variables = environment(1) | {"TUNER_CACHE_DIR": folder}
        start = time.time()
        with log.open("w") as file:
            done = subprocess.run(
                list(map(str, words)), cwd=folder, env=variables, stdout=file, stderr=file
            )
        if done.returncode:
            raise RuntimeError(f"{out.stem} failed:\n{log.read_text()[-4000:]}")
        print(
            f"{out.stem}: ended after {time.time() - start:.0f} s; {log.read_text()[-60:].strip()}"
        )
        found = map(json.loads, points.read_text().splitlines())
        curves.save(out, found, start, arm.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "show"])
    parser.add_argument("arms", nargs="*", metavar="ARM", help=", ".join(ARMS))
    parser.add_argument("--data", type=Path, help=f"a folder with {', '.join(DATA.values())}")
    parser.add_argument("--sets", nargs="+", choices=DATA, default=["men", "ml-100k"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--seconds", type=int, help="in place of each arm's own")
    options = parser.parse_args()
    if options.action == "show":
        curves.show()
        return
    free = SimpleQueue[int]()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def on_a_free_core(cell: tuple[int, str, str]) -> None:
        seed, data, name = cell
        core = free.get()
        try:
            path = (options.data / DATA[data]).resolve()
            arm = ARMS[name]._replace(seconds=options.seconds or ARMS[name].seconds)
            run(arm, path, seed, core, curves.path(name, data, seed))
        finally:
            free.put(core)

    with ThreadPoolExecutor(free.qsize()) as pool:
        list(pool.map(on_a_free_core, product(options.seeds, options.sets, options.arms)))


if __name__ == "__main__":
    main()
