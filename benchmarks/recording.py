"""Trials at the same settings on several data sets, recorded for `benchmarks.tuning`.

    python -m benchmarks.recording --data DIR [--sets NAME...] [--models NAME...]

Only validation values are kept.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tuner import machine
from tuner.results.point import Params
from tuner.results.space import Space, between
from tuner.search.plan import Plan, prepare
from tuner.settings import SearchSettings
from tuner_models.base import Context
from tuner_models.cache import Cache

FOLDER = Path(__file__).with_name("recorded")
SETS = {
    "Retail": {"data": "online-retail/retail.csv.gz", "where": "Quantity>0"},
    "LastFM": {"data": "lastfm-hetrec/user_artists.dat"},
    "Men": {"data": "amazon-men"},
    "Book": {"data": "amazon-book-test-part/test.txt", "k_core": 10},
    "ml-100k": {"data": "ml-100k/u.data"},
    "Boys-Girls": {"data": "amazon-boys-girls"},
}
DRAWS = {"ease": 50, "chebycf": 40, "gfcf": 15, "rp3beta": 30, "itemknn": 15, "userknn": 15}
DRAWS |= {"ials": 12, "lightgcn": 4}
DAN = {"user_power": 0.15, "item_power": 0.0, "slack": 0.1, "input_power": 0.1, "popularity": -0.1}
SOFTMAX = {"loss": "softmax", "l2": 1e-4, "layers": 2, "receiver_power": 0.6, "sender_power": 0.3}
PAPERS: dict[str, list[Params]] = {  # near the settings in the models' papers
    "ease": [DAN | {"l2": l2, "dropout": share} for l2 in (2.0, 8.0) for share in (0.3, 0.6)],
    "chebycf": [
        {"flatness": flatness, "rank": rank, "alpha": 0.1, "item_power": power}
        for flatness, power in ((1.5, 0.4), (4.0, 0.2), (10.0, 0.0))
        for rank in (16, 64)
    ],
    "lightgcn": [SOFTMAX | {"temperature": each} for each in (0.12, 0.2, 0.3)],
}
MOST_SECONDS = 5  # of one training


def plan_of(data: Path, name: str, **flags: Any) -> Plan:
    return prepare(SearchSettings(**SETS[name] | {"data": data / SETS[name]["data"]}, **flags))


def settings_of(space: Space) -> Iterator[Params]:
    """The defaults with each loss, the papers' settings, and the same draws on any data."""
    yield (defaults := space.defaults())
    if "loss" in defaults:
        yield defaults | {"loss": "softmax", "l2": space.searched["l2"].low}
    yield from (defaults | each for each in PAPERS.get(space.name, ()))
    rng = random.Random(space.name)
    for _ in range(DRAWS.get(space.name, 0)):
        yield {key: between(domain, rng.random()) for key, domain in space.searched.items()}


def record(data: Path, models: list[str], name: str) -> None:
    from tuner.evaluation.trial import run_trial

    plan, trials = plan_of(data, name, models=",".join(models), time=90), {}
    with tempfile.TemporaryDirectory() as folder:
        ctx = Context(cache=Cache(Path(folder)))
        for space in plan.spaces:
            for params in settings_of(space):
                began, steps = time.time(), []
                limits = {"deadline": began + MOST_SECONDS, "strengths": 9, "evaluations": 4}
                for points in run_trial(space.build(params), plan.task, ctx, **limits):
                    values = [[round(x.val[key], 5) for key in ("ndcg", "aplt")] for x in points]
                    steps.append([points[0].epoch, round(time.time() - began, 3), values])
                trials.setdefault(space.name, []).append({"params": params, "steps": steps})
    earlier = read(name) if (path := FOLDER / f"{name}.json.gz").exists() else {}
    path.write_bytes(gzip.compress(json.dumps(earlier | trials).encode(), mtime=0))
    print(f"Recorded {name}", flush=True)


def read(name: str) -> dict[str, list[dict[str, Any]]]:
    """Each model's trials. A step is an epoch, the seconds so far, and points of nDCG and APLT."""
    return json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


def main() -> None:
    from tuner_models import MODELS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument(
        "--models", nargs="+", default=sorted(MODELS.keys() - {"trending", "biases"})
    )
    options = parser.parse_args()
    FOLDER.mkdir(exist_ok=True)
    with ProcessPoolExecutor(machine.cores()) as pool:
        list(pool.map(partial(record, options.data, options.models), options.sets))


if __name__ == "__main__":
    main()
