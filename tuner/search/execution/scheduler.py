"""Ray Tune runs the study's jobs on warm workers, as many at once as the cluster has room for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler

from tuner import plugins
from tuner.search.execution import gpu, ray_private
from tuner.search.execution.capacity import Capacity
from tuner.search.execution.demand import Demand
from tuner.search.execution.trainable import Worker
from tuner.search.job import Job, Outcome, Payload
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


class _Running(NamedTuple):
    number: int
    asked: float
    demand: Demand


class _Searcher(tune.search.Searcher):
    def __init__(
        self, study: Study | Retraining, capacity: Capacity, say: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._study, self._capacity, self._say = study, capacity, say
        self.running: dict[str, _Running] = {}
        self._waited, self._counted = 0.0, time.time()

    def suggest(self, trial_id: str) -> Any:
        with _ending_on_error():
            has_workers = self._follow_cluster()
            if self._study.over:
                raise _Over
            if not has_workers or not (placed := self._next_job()):
                return None
        job, demand = placed
        self.running[trial_id] = _Running(job.number, time.time(), demand)
        return {"job": job, "demand": demand}

    def _follow_cluster(self) -> bool:
        """Ask for the nodes that are worth having, and stop the clock while there is none."""
        study, autoscaler, slots = self._study, self._capacity.autoscaler, self._capacity.slots
        before, self._counted = self._counted, time.time()
        if self._waited or not slots:
            study.pause(self._counted - before)
        self._waited = 0.0 if slots else self._waited + self._counted - before
        if line := autoscaler.ask_for(study.most_jobs, study.seconds_left, slots):
            self._say(line)
        if not slots and (line := autoscaler.why_no_worker(self._waited)):
            self._say(line)
        return bool(slots)

    def _next_job(self) -> tuple[Job, Demand] | None:
        """Workers with a GPU are filled first, but not with a job that another worker can do."""
        room = self._capacity
        usual = sum(each.demand == room.demand for each in self.running.values())
        slots, cpu_is_free = room.slots + room.cpu_slots, len(self.running) - usual < room.cpu_slots
        if usual < room.slots:
            job = self._study.ask(slots, room.holds)
        else:
            job = self._study.ask_for_cpu(slots, room.holds) if cpu_is_free else None
        if job is None:
            return None
        on_cpu = cpu_is_free and plugins.load(job.source).fits_on_cpu
        return job, room.cpu_demand if on_cpu else room.demand

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the study."""

    def save(self, checkpoint_path: str) -> None:
        """The journal is the record."""


class _Scheduler(FIFOScheduler):
    """Hands each step of a trial to the study, which says whether it goes on."""

    def __init__(
        self,
        study: Study | Retraining,
        searcher: _Searcher,
        capacity: Capacity,
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._study, self._running, self._say = study, searcher.running, say
        self._said = {""}
        self._ended: list[Trial] = []
        self._controller: Any = None
        self._idle = capacity.idle_workers

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        outcome: Outcome = result["outcome"]
        with _ending_on_error():
            if self._study.tell(self._running[trial.trial_id].number, outcome):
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
        number, asked, _ = self._running.pop(trial.trial_id)
        error = f"The worker was lost: {Path(trial.error_file).read_text(errors='replace')}"
        with _ending_on_error():
            self._study.lose(number, Outcome(asked, time.time() - asked, error=error))

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """None, so that a freed worker takes a new trial, and not one whose own is starting.

        Tune would discard the worker that was starting, and short trials would all run on one.
        It still starts every pending trial. This is also the moment to drop finished trials.
        """
        while self._idle:
            demand, most = self._idle.popitem()
            resources = Worker.default_resource_request({"demand": demand})
            ray_private.keep_idle_workers(tune_controller, resources, most)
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
    searcher = _Searcher(study, capacity, say)
    worker = tune.with_parameters(
        Worker,
        payload=payload,
        gpus=gpu.start_gpu_processes(payload) if demand.gpus and demand.ranks == 1 else None,
        device=gpu.DEVICE,
        gpu_asked_for=bool(study.plan.settings.gpus_per_trial),
    )
    try:
        with ray_private.any_fault_is_a_lost_worker():
            tune.run(
                worker,
                name="search",
                search_alg=searcher,
                scheduler=_Scheduler(study, searcher, capacity, say),
                num_samples=-1,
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
