"""Ray Tune runs the study's jobs on warm workers."""

import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from tuner.search.card import start_cards
from tuner.search.cluster import Resources
from tuner.search.study import Study
from tuner.search.trainable import Barrier, Worker
from tuner.search.worker import Outcome


class _Over(BaseException):
    """Leaves Tune at once. After an Exception it would first wait for each running trial."""


class _Searcher(tune.search.Searcher):
    def __init__(self, study: Study, slots: int) -> None:
        super().__init__()
        self._study, self._slots = study, slots
        self.running: dict[str, tuple[int, float]] = {}

    def suggest(self, trial_id: str) -> Any:
        job = self._study.ask(self._slots)
        if job is None:
            return self.FINISHED
        self.running[trial_id] = job.number, time.time()
        return {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if not error:
            # Tune would take an exception here for the trial's own, and carry on.
            try:
                self._study.tell(self.running.pop(trial_id)[0], result["outcome"])
            except Exception as fault:
                raise _Over from fault

    def save(self, checkpoint_path: str) -> None:
        """The journal is the record."""


class _Watch(tune.Callback):
    def __init__(self, study: Study, searcher: _Searcher) -> None:
        self._study, self._searcher = study, searcher

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        """A worker died; a trial's own errors come back in its outcome."""
        number, asked = self._searcher.running.pop(trial.trial_id)
        error = f"The worker was lost: {trial.get_error()}"
        self._study.tell(number, Outcome(asked, time.time() - asked, error=error))

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        if self._study.over:
            raise _Over


def run_jobs(study: Study, resources: Resources, scratch: Path) -> None:
    """Return when the study is over."""
    searcher = _Searcher(study, resources.slots)
    first = int(min(resources.slots, study.most_jobs))
    task = study.plan.task
    cards = start_cards(task, resources.gpus) if resources.gpus else None
    try:
        tune.run(
            tune.with_parameters(Worker, task=task, barrier=Barrier(first), cards=cards),
            name="search",
            search_alg=searcher,
            num_samples=-1,
            max_concurrent_trials=resources.slots,
            resources_per_trial={"cpu": resources.cpus, "gpu": resources.gpus},
            reuse_actors=True,
            callbacks=[_Watch(study, searcher)],
            storage_path=str(scratch / "tune"),
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )
    except _Over as over:
        if over.__cause__:
            raise over.__cause__ from None
