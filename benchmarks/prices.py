"""What prices add to a search, and what they cost. docs/guide/exposure.md gives the results.

python -m benchmarks.prices front --data u.data --time 2m [--rerankers bonus]
python -m benchmarks.prices curve --data gowalla/ --model rp3beta
"""

import argparse
import resource
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import tuner

SHARES = (0.99, 0.95, 0.94, 0.93, 0.86)


def front(data: str, seconds: str, rerankers: str | None) -> None:
    """The front's test values at shares of its best nDCG, and those of validation's own choice."""
    flags = {"objectives": "ndcg,gini", "resplit": True, "time": seconds, "rerankers": rerankers}
    run = tuner.search(data, **flags, quiet=True)
    points = run.front
    best = points.iloc[0]
    print(
        f"{run.points.trial.nunique()} trials; best test nDCG {best.test_ndcg:.4f} ({best.model})"
    )
    print(
        "| Share of nDCG | Test Gini, coverage | Chosen on validation: share, Gini |\n|---|---|---|"
    )
    for share in SHARES:
        read = points[points.test_ndcg >= share * best.test_ndcg]
        chosen = points[points.val_ndcg >= share * best.val_ndcg].iloc[-1]
        on_test = f"{read.test_gini.max():.3f}, {read.test_coverage.max():,.0f}"
        print(
            f"| {share:.0%} | {on_test} | {chosen.test_ndcg / best.test_ndcg:.1%}, "
            f"{chosen.test_gini:.3f} |"
        )


def curve(data: str, model: str) -> None:
    """Nine strengths on one fit and one core, from its scores to their metrics."""
    from tuner.data import DataOptions, load
    from tuner.evaluation.task import Task
    from tuner.evaluation.trial import retrain
    from tuner.results.space import Space
    from tuner_models import model_class
    from tuner_models.base import Context
    from tuner_models.rerank.prices import Prices

    for each in "demo:3000", data:  # the first loads the kernels
        split = load(DataOptions(data=each, resplit=True)).split
        task = Task(split, rerankers=Space.of_rerankers(["prices"], False))
        fit = next(retrain(model_class(model)(), task, Context(), [0]))
        began = time.process_time()
        points = fit.at([Prices(strength=0.15 * 2**step) for step in range(9)])
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{seconds:.2f} s of one core; {peak / 1e6:.2f} GB for the whole process")
    print("Gini:", *(f"{point.val['gini']:.3f}" for point in points))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["front", "curve"])
    parser.add_argument("--data", required=True)
    parser.add_argument("--time", default="2m")
    parser.add_argument("--rerankers")
    parser.add_argument("--model", default="ease")
    options = parser.parse_args()
    data = str(Path(options.data).resolve()) if Path(options.data).exists() else options.data
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if options.part == "front":
            front(data, options.time, options.rerankers)
        else:
            curve(data, options.model)


if __name__ == "__main__":
    main()
