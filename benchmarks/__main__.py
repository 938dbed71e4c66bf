"""Time tuner beside its peers and floors on the CPU, and print a Markdown table."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np

from benchmarks.cells import CELLS, FLOOR, OURS, Cell
from benchmarks.datasets import GENERATED, REAL, Prepared, prepare
from benchmarks.install_peers import interpreter
from benchmarks.launch import Result, launch
from benchmarks.workers.job import K, sampled
from tuner.evaluation.task import Task
from tuner.evaluation.trial import evaluate_lists

LABELS = {"recbole": "RecBole", "warprec": "WarpRec", "lenskit": "LensKit", "scipy": "SciPy"}
LABELS |= {"plain": "plain torch"}
HEADER = ("Work", "Data", "Cores", "tuner, s", "Fastest peer, s", "Times faster", "Times the floor")
HEADER += ("Peak MB, tuner / peer", "nDCG, tuner / peer")
AIM = 2  # times as fast as the peer, or else times the floor


def columns(cell: Cell, threads: int, data: Prepared, results: dict[str, Result]) -> Iterator[str]:
    ours, floor = results.pop(OURS), results.pop(FLOOR, None)
    name = min(results, key=lambda peer: results[peer]["seconds"], default="")
    peer = results.get(name)
    faster = peer and peer["seconds"] / ours["seconds"]
    slower = floor and ours["seconds"] / floor["seconds"]
    mark = "" if (faster or 0) >= AIM or (slower or np.inf) <= AIM else "**"
    yield from (cell.title, cell.data, str(threads), figure(ours["seconds"]))
    yield f"{LABELS.get(name, name)} {figure(peer['seconds'])}" if peer else ""
    yield from (f"{mark}{ratio:.1f}{mark}" if ratio else "" for ratio in (faster, slower))
    yield " / ".join(f"{each['memory'] / 1e6:,.0f}" for each in (ours, peer) if each)
    listed = [each["lists"] for each in (ours, *results.values()) if "lists" in each]
    yield " / ".join(f"{ndcg(data, lists):.4f}" for lists in listed)


def figure(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 999 else f"{seconds:,.0f}"


def ndcg(data: Prepared, lists: np.ndarray) -> float:
    """On validation, of the sampled users."""
    split, users = data.split, sampled(len(data.split.users))
    some = replace(
        split, **{part: getattr(split, part)[users] for part in ("train", "val", "test")}
    )
    return evaluate_lists(Task(some, ("ndcg",), K), lists, np.zeros(lists.shape), "val")["ndcg"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    kinds = "part", "model", "data"
    known = list(dict.fromkeys(filter(None, (getattr(c, kind) for kind in kinds for c in CELLS))))
    parser.add_argument(
        "only",
        nargs="*",
        metavar="CELLS",
        help=f"a part, a model or a data set, or several joined by +: {', '.join(known)}",
    )
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--data", type=Path, help=f"a folder with {', '.join(REAL.values())}")
    size.add_argument("--quick", action="store_true", help="only show that each kind of cell runs")
    parser.add_argument("--alone", action="store_true", help="leave out the peers and floors")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each system's log")
    options = parser.parse_args()
    for words in options.only:
        if not any(cell.matches(words) for cell in CELLS):
            parser.error(f"no cell matches {words}. Choose from {', '.join(known)}")
    if options.keep and options.keep.is_file():
        parser.error(f"--keep {options.keep} is a file. Name a folder")
    cells = [
        replace(cell, against=()) if options.alone else cell
        for cell in CELLS
        if not options.only or any(map(cell.matches, options.only))
    ]
    if options.quick:
        firsts = {(cell.work, cell.model): cell for cell in reversed(cells)}
        cells = [replace(cell, data="quick", threads=cell.threads[:1]) for cell in firsts.values()]
    for cell in cells:
        if cell.data not in GENERATED and not (path := options.data / REAL[cell.data]).exists():
            parser.error(f"{path} is missing; docs/internals/benchmarks.md gives the layout")
        for peer in cell.against:
            if not interpreter(peer).exists():
                parser.error(f"{peer} is not installed; run python -m benchmarks.install_peers")
    options.cells = cells
    return options


def run(cells: list[Cell], source: Path | None, work: Path) -> None:
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|", flush=True)
    prepared: dict[str, Prepared] = {}
    for number, cell in enumerate(cells):
        if cell.data not in prepared:
            prepared[cell.data] = prepare(cell.data, source, work / cell.data)
        data = prepared[cell.data]
        for threads in cell.threads:
            results = {
                system: launch(system, cell, threads, data, work / f"{number}-{threads}-{system}")
                for system in (OURS, *cell.against)
            }
            print(f"| {' | '.join(columns(cell, threads, data, results))} |", flush=True)


def main() -> None:
    options = parse_options()
    with TemporaryDirectory() as work:
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            work = mkdtemp(dir=options.keep)
        run(options.cells, options.data, Path(work).resolve())


if __name__ == "__main__":
    main()
