"""What time adds to a search. docs/guide/time.md gives the results.

python -m benchmarks.drift --data retail.csv.gz --where 'Quantity>0' --time 3m
python -m benchmarks.drift --time 30s     # generated data whose popularity drifts
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tuner
from tuner.data import demo

BLIND_MODELS = "ease,gfcf,rp3beta,itemknn,userknn,lightgcn"  # without `trending`
BLIND = ["trend_power=0", "history_decay=0"]


def drifting(path: Path, pairs: int) -> Path:
    """Generated data in which half the items are had mostly around a moment of their own."""
    made, rng = demo.generate(pairs, 0), np.random.default_rng(0)
    peaks = rng.random(len(made.items))
    times = np.where(made.item % 2, rng.random(len(made)), rng.normal(peaks[made.item], 0.1) % 1)
    columns = {"user": made.users[made.user], "item": made.items[made.item]}
    pd.DataFrame(columns | {"timestamp": (1.7e9 + 3e7 * times).astype(int)}).to_csv(
        path, index=False
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in "--data", "--plot":
        parser.add_argument(flag, type=lambda text: Path(text).resolve())
    parser.add_argument("--where", action="append")
    parser.add_argument("--time")
    options = parser.parse_args()
    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    print("| Search | Best point | Validation nDCG | Test nDCG, refitted |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        data = options.data or drifting(Path("log.csv"), 100_000)
        flags = {"split_by": "global-time", "where": options.where, "time": options.time}
        timed = tuner.search(data, **flags, quiet=True)
        blind = tuner.search(data, **flags, models=BLIND_MODELS, set=BLIND, quiet=True)
        for name, rows in (
            ("With time", timed.front),
            ("Blind to time", blind.front),
            ("Baseline", timed.baseline[:1]),
        ):
            best = rows.iloc[0]
            print(f"| {name} | {best.model} | {best.val_ndcg:.4f} | {best.refit_test_ndcg:.4f} |")
            axes.plot(rows.refit_test_aplt, rows.refit_test_ndcg, "o", markersize=3, label=name)
    if options.plot:
        axes.set(xlabel="APLT@20 on test, refitted", ylabel="nDCG@20 on test, refitted")
        axes.legend()
        axes.figure.savefig(options.plot, dpi=130)


if __name__ == "__main__":
    main()
