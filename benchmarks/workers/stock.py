"""The stock recipe: Ray Tune, OptunaSearch with multi-objective TPE, and reused actors.

A trial trains for a sampled number of epochs and is evaluated once, at a sampled re-ranking
strength. Arguments: the model, the data, the seed, the seconds, and the file for the points.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.search.optuna import OptunaSearch

from tuner import machine
from tuner.data import DataOptions, load
from tuner.plugins import load_model
from tuner.search.sampling import STARTUP_TRIALS, distributions
from tuner.search.space import Space
from tuner.search.trial import Task, fit_once
from tuner_models.base import Context, Range

OBJECTIVES = ["ndcg", "aplt"]
# Sampling the epochs, and keeping to the strengths that matter, both favour this recipe.
EXTRA = {"epochs": Range(3, 200, log=True), "strength": Range(0.0, 6.0)}
FIRST = {"epochs": 30, "strength": 2.5}


def train(config: dict[str, Any], source: str, task: Task, seed: int) -> dict[str, Any]:
    model = load_model(source)(**{key: config[key] for key in config.keys() - {"strength"}})
    bonus = {"strength": config["strength"], "flat": True}  # the usual additive one
    point = fit_once(model, task, Context(seed=seed), pick_epoch=False, **bonus)
    values = {part: [getattr(point, part)[name] for name in OBJECTIVES] for part in ("val", "test")}
    return dict(zip(OBJECTIVES, values["val"], strict=True)) | {"point": json.dumps(values)}


class Keep(tune.Callback):
    def __init__(self, path: Path) -> None:
        self._path = path

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"time": time.time()} | json.loads(result["point"])), file=file)


def main(source: str, data: str, seed: int, seconds: float, out: Path) -> None:
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    task = Task(load(DataOptions(data=data, seed=seed)).split, tuple(OBJECTIVES))
    space = Space.of("lightgcn")
    searcher = OptunaSearch(
        distributions({**space.searched, **EXTRA}),
        metric=OBJECTIVES,
        mode=["max", "max"],
        points_to_evaluate=[space.defaults() | FIRST],
        sampler=optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=True
        ),
    )
    ray.init("local", num_cpus=machine.cores(), include_dashboard=False)
    tune.run(
        tune.with_parameters(train, source=source, task=task, seed=seed),
        search_alg=searcher,
        num_samples=-1,
        time_budget_s=seconds,
        max_concurrent_trials=machine.cores(),
        reuse_actors=True,
        callbacks=[Keep(out)],
        storage_path=str(out.parent / "tune"),
        raise_on_failed_trial=False,
        verbose=0,
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), Path(sys.argv[5]))
