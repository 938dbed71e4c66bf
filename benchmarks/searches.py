"""The same whole search as a command for tuner and for WarpRec."""

import csv
import json
import math
import os
from pathlib import Path
from typing import Any

import yaml

from benchmarks.workers.job import Job, K
from benchmarks.workers.warprec_names import warprec_params

RATES = (1e-4, 1e-2)  # the learning rate is what both search
TRIALS = 6


def ours(job: Job, folder: Path) -> list[str]:
    fixed = job.settings | {"draw": "interactions", "layer_weights": "mean"}
    settings = fixed | {"lr": "{}..{}".format(*RATES)}
    return [
        *("-m", "tuner", "search", "--data", job.source, "--objectives", "ndcg,aplt"),
        "--no-halving",  # so that both train every trial in full
        *("--models", job.model, "--trials", str(TRIALS), "--out", str(folder / "run")),
        *(f"--set={job.model}.{name}={value}" for name, value in settings.items()),
    ]


def warprec(job: Job, folder: Path) -> list[str]:
    optimisation = {
        "strategy": "optuna",
        "num_samples": TRIALS,
        "cpu_per_trial": 1,
        "num_workers": 0,  # loader processes would only compete with the other trial
    }
    model = warprec_params(job.settings | {"lr": ["loguniform", *RATES]})
    config: dict[str, Any] = {
        "reader": {
            "loading_strategy": "split",
            "data_type": "transaction",
            "reading_method": "local",
            "rating_type": "implicit",
            "split": {"local_path": job.folder},
        },
        "writer": {
            "dataset_name": "search",
            "writing_method": "local",
            "local_experiment_path": str(folder),
        },
        "models": {"LightGCN": model | {"optimization": optimisation}},
        "evaluation": {
            "top_k": [K],
            "metrics": ["nDCG", "APLT"],
            "validation_metric": f"nDCG@{K}",
            "batch_size": 256,
        },
        "general": {"ray_address": "local"},
    }
    (folder / "search.yaml").write_text(yaml.safe_dump(config))
    return ["-m", "warprec.run", "-c", "search.yaml", "-p", "train"]


def search_environment(system: str) -> dict[str, str]:
    """WarpRec books 1.05 CPUs for a trial, so it would leave a core idle unless Ray offers more."""
    cpus = math.ceil(1.05 * len(os.sched_getaffinity(0)))
    return {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus})} if system == "warprec" else {}


def check_trials(system: str, folder: Path) -> None:
    """Both exit with 0 after a failed trial, which would pass for a fast one."""
    if system == "ours":
        with (folder / "run" / "points.csv").open(newline="") as points:
            complete = len({point["trial"] for point in csv.DictReader(points)}) == TRIALS
    else:
        complete = "failed with parameters" not in (folder / "log.txt").read_text()
    if not complete:
        raise RuntimeError(f"A trial of {system} failed; rerun with --keep to see its log.")


COMMANDS = {"ours": ours, "warprec": warprec}
