"""Run a plan: the study on Ray, recorded in a run folder and mirrored to MLflow."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tuner import interrupts
from tuner.errors import SearchError
from tuner.outputs import FULL
from tuner.results.budget import count
from tuner.results.importance import Importance
from tuner.results.result import Result
from tuner.results.stored import PAGE
from tuner.search import retrain
from tuner.search.execution import cluster
from tuner.search.plan import Plan
from tuner.search.recording.folder import RunFolder
from tuner.search.recording.mirror import Mirror
from tuner.search.retrain import Retraining, Say
from tuner.search.study import Study


class Finished(NamedTuple):
    result: Result
    folder: Path
    mlflow: str  # a line for the user: where the mirror is, or why it is incomplete
    was_complete: bool  # a resumed run had nothing left to do
    importances: Sequence[Importance]
    interrupted: bool  # during the search, or during what follows it


def run(
    plan: Plan,
    say: Callable[[str], None] = lambda line: None,
    on_change: Callable[[Result], None] = lambda result: None,
) -> Finished:
    """Search until a budget is spent or Ctrl-C is pressed. Results are always written."""
    # A signal ends the search between two events, so that it tears nothing. A second one does not.
    with interrupts.handled(defer=True), closing(RunFolder(plan)) as folder:
        resume = f"tuner resume {shlex.quote(str(folder.path))}"
        try:
            return _run_in(folder, plan, say, on_change)
        except KeyboardInterrupt:
            say(f"Interrupted. The finished trials are kept. To go on: {resume}")
            raise
        except OSError as error:
            if error.errno not in FULL:
                raise
            where = f" at {error.filename}" if error.filename else ""
            raise SearchError(
                f"The disk is full{where}, so the search stopped. Its finished trials are kept. "
                f"Make room, or move the run, then go on: {resume}"
            ) from None


def _run_in(
    folder: RunFolder, plan: Plan, say: Callable[[str], None], on_change: Callable[[Result], None]
) -> Finished:
    def changed(result: Result) -> None:
        if not result.reason:  # the last is mirrored once its files are written
            mirror.update(result)
        on_change(result)

    study = Study(plan, folder.journal, changed)
    # A complete run is still written and mirrored, as a crash may have come just before that.
    if not (was_complete := study.complete):
        (folder.path / PAGE).unlink(missing_ok=True)  # it would pass for the report of all trials
    if not was_complete or plan.refit_task or plan.settings.retrain:
        import_workers(plan)  # before the mirror's thread, as two that import pandas can deadlock
    mirror = Mirror(folder, plan.started)
    try:
        try:
            if not was_complete:
                mirror.update(study.result)
                run_on_workers(study, say)
        except BaseException as error:
            # Ctrl-C reaches Ray's processes too, and may fail their start.
            if not (isinstance(error, KeyboardInterrupt) or study.interrupted):
                _conclude(study, folder, mirror, f"it failed with {type(error).__name__}")
                raise
            study.interrupt()
        result = _conclude(study, folder, mirror, before_writing=lambda: _refit(study, say))
        if plan.settings.retrain and not study.interrupted:
            seeds = _trained_again(retrain.reseeding(plan, result), "under other seeds", say)
            if not study.interrupted:
                folder.add("retrained.csv", retrain.reseeded(seeds, result.goal, say))
    finally:
        mirror.update(study.result)
        mlflow = mirror.close()
    return Finished(
        result, folder.path, mlflow, was_complete, folder.importances, study.interrupted
    )


def _conclude(
    study: Study,
    folder: RunFolder,
    mirror: Mirror,
    reason: str = "",
    before_writing: Callable[[], None] = lambda: None,
) -> Result:
    study.close(reason)
    try:
        before_writing()
    finally:
        mirror.await_imports()
        folder.write(study.result)
    return study.result


def _refit(study: Study, say: Say) -> None:
    if not study.interrupted:
        jobs = retrain.refitting(study.plan, study.result)
        study.keep_refits(retrain.refits(_trained_again(jobs, "through validation", say), say))


def _trained_again(jobs: Retraining, how: str, say: Say) -> Retraining:
    if jobs.requests:
        say(f"Fitting the front's points again {how}: {count(len(jobs.requests), 'training')}")
        run_on_workers(jobs, lambda line: None)
    return jobs


def import_workers(plan: Plan) -> None:
    cluster.import_ray(embedded=not plan.settings.cluster)
    import_module("tuner.search.execution.scheduler")


def run_on_workers(jobs: Study | Retraining, say: Say) -> None:
    """Each call connects anew, which ends whatever the last one left running."""
    from tuner.search.execution.capacity import Capacity
    from tuner.search.execution.scheduler import run_jobs

    if jobs.interrupted:
        return
    settings = jobs.plan.settings
    with cluster.connect(settings.cluster) as scratch:
        cpu_models = any(space.model.fits_on_cpu for space in jobs.plan.spaces)
        capacity = Capacity(settings, jobs.plan.memory, cpu_models)
        where = f", on the cluster at {settings.cluster}" * bool(settings.cluster)
        say(f"{capacity}{where}")
        run_jobs(jobs, capacity, scratch, say)
