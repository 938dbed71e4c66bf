"""Whether a front holds on test. docs/guide/trust.md gives the results.

python -m benchmarks.trust splits --data u.data       # default searches on 5 splits
python -m benchmarks.trust gap --data gowalla/        # a real gap; without --data, a planted one
python -m benchmarks.trust bounds --data u.data       # a relative bound, on 100 splits
"""

import argparse
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import tuner
from tuner.data import DataOptions, demo, load
from tuner.errors import InputError
from tuner.evaluation import single
from tuner.export.choice import choose
from tuner.search.execution.runner import run_job
from tuner.search.plan import prepare
from tuner.search.recording.folder import RunFolder
from tuner.search.study import Study
from tuner.settings import FitSettings, SearchSettings

OBJECTIVES = "ndcg,aplt,umad"


def planted(folder: Path, pairs: int) -> dict[str, Path]:
    """Generated data, in which half of every second user's items are random, and its groups."""
    made, rng = demo.generate(pairs, 0), np.random.default_rng(0)
    random = (made.user % 2 == 1) & (rng.random(len(made)) < 0.5)
    item = np.where(random, rng.integers(len(made.items), size=len(made)), made.item)
    files = {"data": folder / "planted.csv", "groups": folder / "groups.csv"}
    pd.DataFrame({"user": made.users[made.user], "item": made.items[item]}).to_csv(
        files["data"], index=False
    )
    groups = np.where(np.arange(len(made.users)) % 2, "erratic", "usual")
    pd.DataFrame({"user": made.users, "group": groups}).to_csv(files["groups"], index=False)
    return files


def splits(data: Path, **flags: object) -> None:
    print("| Split | Front | UMAD holds | Median change in nDCG |\n|---|---|---|---|")
    for seed in range(5):
        front = tuner.search(
            data, objectives=OBJECTIVES, split_seed=seed, quiet=True, **flags
        ).front
        held = ((front.test_umad - front.val_umad).abs() <= front.noise_test_umad).mean()
        moved = (front.test_ndcg / front.val_ndcg - 1).median()
        print(f"| {seed} | {len(front)} | {held:.0%} | {moved:+.1%} |", flush=True)


def gap(data: Path | None, **flags: object) -> None:
    given = {"data": data, "resplit": True} if data else planted(Path(), 200_000)
    front = tuner.search(**given, objectives=OBJECTIVES, quiet=True, **flags).front
    rank = stats.spearmanr(front.val_umad, front.test_umad).statistic
    print(f"{len(front)} points; rank correlation of validation and test UMAD {rank:.2f}")
    widest = front.loc[front.val_umad.idxmax()]
    halving = front[(front.val_umad <= widest.val_umad / 2) & (front.val_aplt >= widest.val_aplt)]
    shown = {
        "Most accurate": front.iloc[0],
        "Widest gap": widest,
        "Half of it, no less APLT": halving.iloc[0],
    }
    for name, point in shown.items():
        print(
            f"{name}: test nDCG {point.test_ndcg:.4f}, APLT {point.test_aplt:.2f}, UMAD "
            f"{point.test_umad:.4f}"
        )

    users = load(DataOptions(data=given["data"])).split.users
    groups = dict(zip(users, np.random.default_rng(0).integers(4, size=len(users)), strict=True))
    front = tuner.search(
        **given | {"groups": groups}, objectives=OBJECTIVES, quiet=True, **flags
    ).front
    beaten = (front.val_aplt < front.val_aplt.cummax()).sum()
    print(f"Shuffled groups: {beaten} of {len(front)} points give up accuracy for UMAD")


def bounds(data: Path, **_: object) -> None:
    """Today's system is itemknn. The search fits three others at their defaults, without Ray."""
    outcomes: dict[float, list[tuple[bool, float]]] = {0.95: [], 0.5: []}
    for seed in range(100):
        shared = {"data": data, "split_seed": seed}
        single.fit(FitSettings(**shared, model="itemknn", recs="today.tsv"))
        flags = {"models": "ease,rp3beta,gfcf", "trials": 3, "baseline": "today=today.tsv"}
        plan = prepare(
            SearchSettings(**shared, **flags, require="ndcg>=0.98*today", confidence=0.5)
        )
        with closing(RunFolder(plan)) as folder:
            study = Study(plan, folder.journal, lambda result: None)
            while job := study.ask(1):
                study.tell(job.number, next(run_job(job, plan.task, "cpu")))
        result = study.result
        limit = 0.98 * result.systems[0].point.test["ndcg"]
        for confidence, found in outcomes.items():
            try:
                test = choose(result, [], confidence=confidence).point.test
            except InputError:
                continue
            found.append((test["ndcg"] >= limit, test["aplt"]))
    print("| Confidence | Exports | Met on test | Mean test APLT |\n|---|---|---|---|")
    for confidence, found in outcomes.items():
        met, aplt = zip(*found, strict=True)
        print(f"| {confidence} | {len(found)} | {sum(met)} | {np.mean(aplt):.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["splits", "gap", "bounds"])
    parser.add_argument("--data", type=lambda text: Path(text).resolve())
    parser.add_argument("--time", help="of each search; by default tuner's own")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        {"splits": splits, "gap": gap, "bounds": bounds}[options.part](
            options.data, time=options.time
        )


if __name__ == "__main__":
    main()
