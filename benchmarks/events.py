"""Time reading a log with a filter and weights: `python -m benchmarks.events`.

The log is generated: the demo's pairs, drawn with repeats, as a CSV file with text ids, dates,
event types and quantities. The time is that of `load`, from the file to a split by global time.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow
from pyarrow import csv

from tuner.data import DataOptions, demo, load

TYPES = {"view": 0.8, "cart": 0.15, "purchase": 0.05}


def generate(size: int, path: Path) -> None:
    pairs, rng = demo.generate(size // 2, 0), np.random.default_rng(0)
    drawn = rng.integers(len(pairs), size=size)
    kinds = rng.choice(len(TYPES), size, p=list(TYPES.values()))
    columns = {
        "user_id": pyarrow.array(pairs.users).take(pairs.user[drawn]),
        "item_id": pyarrow.array(pairs.items).take(pairs.item[drawn]),
        "event": pyarrow.array(list(TYPES)).take(kinds),
        "quantity": rng.integers(-1, 20, size),
        "timestamp": rng.integers(1_600_000_000, 1_700_000_000, size).astype("datetime64[s]"),
    }
    csv.write_csv(pyarrow.table(columns), path, csv.WriteOptions(quoting_style="none"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        generate(given.events, path := Path(folder, "events.csv"))
        options = DataOptions(
            data=str(path),
            where=("quantity>0",),
            weight="event:view=1,cart=3,purchase=5",
            split_by="global-time",
        )
        seconds = []
        for _ in range(given.repeats):
            start = time.perf_counter()
            notes = load(options).notes
            seconds.append(time.perf_counter() - start)
    print(*notes, sep="\n")
    runs = ", ".join(f"{each:.1f}" for each in seconds)
    print(f"{given.events:,} events: median {np.median(seconds):.1f} s ({runs})")


if __name__ == "__main__":
    main()
