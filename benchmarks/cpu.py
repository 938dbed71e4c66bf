"""Time tuner beside its peers on the CPU, and print a Markdown table."""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from benchmarks.install_peers import RECIPES, interpreter
from benchmarks.launch import launch, write_peer_split
from benchmarks.rows import DATA, OURS, ROWS, Effort, Row
from benchmarks.workers.job import Job, K
from tuner.data import DataOptions, load
from tuner.data.split import Split
from tuner.search.trial import Task, evaluate_lists

LABELS = {
    OURS: "tuner",
    "recbole": "RecBole",
    "warprec": "WarpRec",
    "lenskit": "LensKit",
    "plain": "plain torch",
}
HEADER = ("Work", "Data", "tuner, s", "Peers, s", "Ratio", "Target", "Peak MB, tuner / peer")
Results = dict[str, dict[str, Any]]


def measure(row: Row, source: str, split: Split, folder: Path, quick: bool) -> Results:
    folder.mkdir()
    write_peer_split(split, folder / "split")
    results = {}
    for system, effort in row.systems.items():
        rounds, steps = Effort(1, effort.steps and 1) if quick else effort
        lists = system in row.quality
        job = Job(
            row.work, row.model, row.settings, source, str(folder / "split"), rounds, steps, lists
        )
        results[system] = launch(system, job, folder / system) | {"epochs": rounds + 1}
    return results


def cells(row: Row, data: str, results: Results) -> Iterator[str]:
    ours = results[OURS]
    peers = sorted(results.keys() - {OURS}, key=lambda peer: results[peer]["seconds"])
    fastest = results[peers[0]]
    ratio = fastest["seconds"] / ours["seconds"]
    yield from (row.title, data, f"{ours['seconds']:.3g}")
    yield ", ".join(f"{LABELS[peer]} {results[peer]['seconds']:.3g}" for peer in peers)
    yield f"{ratio:.1f}×"
    yield f"{row.target}×" + ("" if ratio >= row.target else ", missed")
    yield f"{ours['memory'] / 1e6:.0f} / {fastest['memory'] / 1e6:.0f}"


def quality(row: Row, data: str, split: Split, results: Results) -> str:
    task, ndcg = Task(split, ("ndcg",), K), {}
    for system in row.quality:
        lists = np.array(results[system]["lists"])
        ndcg[system] = evaluate_lists(task, lists, np.zeros(lists.shape), "val")["ndcg"]
    values = ", ".join(f"{LABELS[system]} {value:.4f}" for system, value in ndcg.items())
    change = ndcg.pop(OURS) / max(ndcg.values()) - 1
    subject = f"{row.model} on {data} after {results[OURS]['epochs']} epochs"
    return f"Validation nDCG@{K} of {subject}: {values} ({change:+.1%})."


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--data", type=Path, help=f"a folder with {', '.join(DATA.values())}")
    size.add_argument("--quick", action="store_true", help="try each row briefly on generated data")
    parser.add_argument("--only", choices=ROWS, action="append", help="one row; repeatable")
    parser.add_argument("--skip", choices=ROWS, action="append", default=[], help="repeatable")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each system's log")
    options = parser.parse_args()
    options.rows = {name: ROWS[name] for name in options.only or ROWS if name not in options.skip}
    for row in options.rows.values():
        if options.data and not (path := options.data / DATA[row.data]).exists():
            parser.error(f"{path} is missing; docs/benchmarks.md gives the layout")
        for peer in row.systems.keys() & RECIPES.keys():
            if not interpreter(peer).exists():
                parser.error(f"{peer} is not installed; run python -m benchmarks.install_peers")
    return options


def main() -> None:
    options = parse_options()
    notes = ["A quick run only shows that each row works."] if options.quick else []
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|", flush=True)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with nullcontext(mkdtemp(dir=options.keep)) if options.keep else TemporaryDirectory() as work:
        for name, row in options.rows.items():
            data = "demo:10000" if options.quick else row.data
            source = data if options.quick else str((options.data / DATA[data]).resolve())
            split = load(DataOptions(data=source)).split
            results = measure(row, source, split, Path(work).resolve() / name, options.quick)
            print(f"| {' | '.join(cells(row, data, results))} |", flush=True)
            notes += [result["note"] for result in results.values() if "note" in result]
            if row.quality:
                notes.append(quality(row, data, split, results))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
