"""Commands and Python calls, timed from the start of their process to its exit.

A floor is a program that does none of the work: it loads the libraries that the work needs.
"""

import shlex
from typing import NamedTuple

# With the collector out of the way, as it is in tuner's commands.
LIBRARIES = """import atexit, gc
gc.disable()
atexit.register(gc.freeze)
import typer, pydantic, rich.table, yaml"""
ARRAYS = f"{LIBRARIES}, duckdb, numba, scipy.sparse, torch"
FIGURES = f"""{LIBRARIES}, optuna, plotly.offline
from matplotlib.figure import Figure
for number in range(7):
    figure = Figure(layout="constrained")
    figure.subplots()
    figure.savefig(f"{{number}}.png", dpi=250)
    figure.savefig(f"{{number}}.pdf")
"""
EMPTY_SEARCH = f"""{LIBRARIES}, duckdb, matplotlib.figure, mlflow, optuna, ray
from ray import tune
def trial(config):
    import numba, scipy.sparse, torch
    return {{"value": 0}}
ray.init("local", include_dashboard=False)
tune.run(trial, storage_path=ray._private.worker.global_worker.node.get_temp_dir_path(), verbose=0)
mlflow.set_tracking_uri("sqlite:///mlflow.db")
mlflow.log_metric("value", 0)
"""
TRIALS = {"ml-100k": 40}  # of the run that later commands read; else 2


class Command(NamedTuple):
    """`line` is a command, or else Python. It runs where `run`, `model` and `lists.tsv` are."""

    line: str
    floor: str


COMMANDS = {
    "tuner list": Command("tuner list", LIBRARIES),
    "tuner fit": Command("tuner fit --data {data} --model popularity", ARRAYS),
    "tuner search": Command("tuner search --data {data} --trials 1", EMPTY_SEARCH),
    "tuner.search()": Command("tuner.search({data}, trials=1).front", EMPTY_SEARCH),
    "tuner resume": Command("tuner resume run --trials {more}", EMPTY_SEARCH),
    "Run.resume()": Command("tuner.open_run('run').resume(trials={more})", EMPTY_SEARCH),
    "tuner report": Command("tuner report run", FIGURES),
    "tuner export": Command("tuner export run --out again", ARRAYS),
    "Run.export()": Command("tuner.open_run('run').export('again')", ARRAYS),
    "tuner recommend": Command("tuner recommend model --out again.tsv", ARRAYS),
    "Recommender.recommend()": Command("tuner.load('model').recommend()", ARRAYS),
    "tuner evaluate": Command("tuner evaluate --data {data} --recs lists.tsv", ARRAYS),
}
BEFORE = (
    "tuner search --data {data} --models rp3beta,itemknn --trials {trials} --out run",
    "tuner export run --out model",
    "tuner recommend model --out lists.tsv",
)


def arguments(line: str, name: str, source: str) -> list[str]:
    """What follows `python`, for the data set of that name."""
    trials = TRIALS.get(name, 2)
    values = {"trials": trials, "more": trials + 1}
    if line.startswith("tuner "):
        return ["-m", *shlex.split(line.format(data=shlex.quote(source), **values))]
    return ["-c", "import tuner; " + line.format(data=repr(source), **values)]
