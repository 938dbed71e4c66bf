"""The stock recipe: Ray Tune, OptunaSearch with multi-objective TPE, and reused actors.

A trial trains for a sampled number of epochs and is evaluated once, at a sampled re-ranking
strength. Arguments: the data's folder, the seed, the seconds, and the file for the points.
"""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.search.optuna import OptunaSearch

from tuner import machine, plugins
from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import fit_once
from tuner.results.distributions import distributions
from tuner.results.space import Space
from tuner.settings import SAMPLERS
from tuner_models.base import Context, Range
from tuner_models.rerank.bonus import Bonus

OBJECTIVES = ["ndcg", "aplt"]
SOURCE = f"{Path(__file__).with_name('pyg.py')}:PygLightGCN"
SEARCHED = ("dim", "layers", "lr", "batch", "l2", "draw", "layer_weights")  # what PyG's model has
# Sampling the epochs, and keeping to the strengths that matter, both favour this recipe.
EXTRA = {"epochs": Range(3, 200, log=True), "strength": Range(0.0, 6.0)}
FIRST = {"epochs": 30, "strength": 2.5}


def train(config: dict[str, Any], task: Task, seed: int) -> dict[str, Any]:
    model = plugins.load(SOURCE)(**{key: config[key] for key in config.keys() - {"strength"}})
    bonus = Bonus(strength=config["strength"], flat=True)  # the usual additive one
    point = fit_once(model, task, Context(seed=seed), pick_epoch=False, reranker=bonus)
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


def main(data: Path, seed: int, seconds: float, out: Path) -> None:
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    task = Task(load(DataOptions(data=data / "split")).split, tuple(OBJECTIVES))
    whole = Space.of("lightgcn")
    space = replace(whole, searched={key: whole.searched[key] for key in SEARCHED})
    searcher = OptunaSearch(
        distributions({**space.searched, **EXTRA}),
        metric=OBJECTIVES,
        mode=["max", "max"],
        points_to_evaluate=[space.defaults() | FIRST],
        sampler=optuna.samplers.TPESampler(seed=seed, **SAMPLERS["tpe"][1]),
    )
    ray.init("local", num_cpus=machine.cores(), include_dashboard=False)
    tune.run(
        tune.with_parameters(train, task=task, seed=seed),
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
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
