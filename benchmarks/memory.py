"""Each model's estimated memory beside its measured peak, over one epoch and one evaluation.

python -m benchmarks.memory --data gowalla/ lightgcn ngcf:dim=256,layers=4
"""

import argparse
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.workers.job import status_bytes
from tuner import machine
from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import run_trial
from tuner.results.goal import Goal
from tuner.results.space import Space, assign
from tuner.search.resources.memory import Memory
from tuner.settings import SearchSettings
from tuner_models.base import Context

OBJECTIVES = ("ndcg", "aplt", "umad")


def measure(split: Path, text: str) -> str:
    import ray.tune  # noqa: F401 (as a worker does)

    task = Task(pickle.loads(split.read_bytes()), OBJECTIVES)
    memory, (name, _, settings) = Memory.of(SearchSettings(), task), text.partition(":")
    (space,) = assign([Space.of(name)], filter(None, settings.split(",")))
    model = space.build(space.suited(memory.shape).start | ({"epochs": 1} if space.trained else {}))
    list(run_trial(model, task, Context(), strengths=24, goal=Goal.parse(OBJECTIVES, (), task.k)))
    estimate, peak = memory.worker + memory.trial(model), status_bytes("VmHWM")
    return (
        f"{text}: estimated {estimate / 1e9:.2f} GB, used {peak / 1e9:.2f}, {peak / estimate:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL[:SETTINGS]")
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(machine.cores(), max_tasks_per_child=1) as fresh,
    ):
        split = Path(folder, "split.pickle")
        split.write_bytes(pickle.dumps(load(DataOptions(data=options.data)).split))
        for line in fresh.map(measure, [split] * len(options.models), options.models):
            print(line, flush=True)


if __name__ == "__main__":
    main()
