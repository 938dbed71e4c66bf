"""Ray Tune runs the study's jobs on warm workers, as many at once as the cluster has room for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler

from tuner import plugins
from tuner.search.execution import gpu, ray_private
from tuner.search.execution.capacity import Capacity
from tuner.search.execution.trainable import Worker
from tuner.search.job import Outcome, Payload
from tuner.search.retrain import Retraining
from tuner.search.study import Study

RETIRED = "A worker kept memory from its trials, so it was replaced. A plug-in may be leaking."


class _Over(BaseException):
    """Leaves Tune at once. After an Exception it would first wait for each running trial."""


@contextmanager
def _ending_on_error() -> Iterator[None]:
    """Tune would take the driver's exception for the trial's own, and carry on."""
    try:
        yield
    except Exception as fault:
        raise _Over from fault


class _Searcher(tune.search.Searcher):
    def __init__(self, study: Study | Retraining, capacity: Capacity) -> None:
        super().__init__()
        self._study, self._capacity = study, capacity
        self.running: dict[str, tuple[int, float]] = {}

    def suggest(self, trial_id: str) -> Any:
        if self._study.over:
            raise _Over
        with _ending_on_error():
            self._capacity.ask_for(self._study.most_jobs)
            if not self._capacity.slots:
                self._study.await_workers()
            slots = max(1, self._capacity.slots)  # with no node yet, one trial waits for the first
            if len(self.running) >= slots or not (
                job := self._study.ask(slots, self._capacity.holds)
            ):
                return None
        self.running[trial_id] = job.number, time.time()
        return {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the study."""

    def save(self, checkpoint_path: str) -> None:
        """The journal is the record."""


class _Scheduler(FIFOScheduler):
    """Hands each step of a trial to the study, which says whether it goes on."""

    def __init__(
        self, study: Study | Retraining, searcher: _Searcher, say: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._study, self._running, self._say = study, searcher.running, say
        self._said = {""}
        self._ended: list[Trial] = []
        self._controller: Any = None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        outcome: Outcome = result["outcome"]
        with _ending_on_error():
            if self._study.tell(self._running[trial.trial_id][0], outcome):
                return self.CONTINUE
        del self._running[trial.trial_id]
        for note in {outcome.note, RETIRED * outcome.retire} - self._said:
            self._said.add(note)
            self._say(note)
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        self._controller = tune_controller
        self._ended.append(trial)
        ray_private.reuse_worker(tune_controller, not result["outcome"].retire)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """A worker died; a trial's own errors come back in its outcome."""
        number, asked = self._running.pop(trial.trial_id)
        error = f"The worker was lost: {Path(trial.error_file).read_text(errors='replace')}"
        with _ending_on_error():
            self._study.lose(number, Outcome(asked, time.time() - asked, error=error))

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """None, so that a freed worker takes a new trial, and not one whose own is starting.

        Tune would discard the worker that was starting, and short trials would all run on one.
        It still starts every pending trial. This is also the moment to drop finished trials.
        """
        while self._ended:
            ray_private.forget(self._controller, self._ended.pop())


class _Watch(TrialProgressCallback):
    """Stands in for Tune's own, which would raise on asking a lost worker for its last result."""

    def __init__(self, study: Study | Retraining, say: Callable[[str], None]) -> None:
        super().__init__()
        self._study, self._say = study, say

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        """The scheduler has told the study."""

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        if self._study.over:
            raise _Over
        if line := self._study.reminder():
            self._say(line)


def run_jobs(
    study: Study | Retraining, capacity: Capacity, scratch: Path, say: Callable[[str], None]
) -> None:
    """Return when the study is over."""
    demand, payload = capacity.demand, Payload(study.plan.task, plugins.loaded())
    searcher = _Searcher(study, capacity)
    worker = tune.with_parameters(
        Worker,
        payload=payload,
        gpus=gpu.start_gpu_processes(payload, demand.gpus)
        if demand.gpus and demand.ranks == 1
        else None,
        device=gpu.DEVICE if demand.gpus else "cpu",
        bundles=demand.bundles,
        gpu_asked_for=bool(study.plan.settings.gpus_per_trial),
    )
    try:
        with ray_private.any_fault_is_a_lost_worker():
            tune.run(
                worker,
                name="search",
                search_alg=searcher,
                scheduler=_Scheduler(study, searcher, say),
                num_samples=-1,
                resources_per_trial=tune.PlacementGroupFactory(demand.bundles, "STRICT_PACK"),
                reuse_actors=True,
                callbacks=[_Watch(study, say)],
                storage_path=str(scratch / "tune"),
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )
    except _Over as over:
        if over.__cause__:
            raise over.__cause__ from None
