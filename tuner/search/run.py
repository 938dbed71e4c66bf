"""Run a plan: the study on Ray, recorded in a run folder and mirrored to MLflow."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tuner.search import cluster
from tuner.search.budget import count
from tuner.search.folder import RunFolder
from tuner.search.mirror import Mirror
from tuner.search.plan import Plan
from tuner.search.record import Result
from tuner.search.study import Study


class Run(NamedTuple):
    result: Result
    folder: Path
    mlflow: str  # a line for the user: where the mirror is, or why it is incomplete
    was_complete: bool  # a resumed run had nothing left to do


def run(
    plan: Plan,
    say: Callable[[str], None] = lambda line: None,
    on_change: Callable[[Result], None] = lambda result: None,
) -> Run:
    """Search until a budget is spent or Ctrl-C is pressed. Results are always written."""
    with closing(RunFolder(plan)) as folder:
        return _run_in(folder, plan, say, on_change)


def _run_in(
    folder: RunFolder, plan: Plan, say: Callable[[str], None], on_change: Callable[[Result], None]
) -> Run:
    def changed(result: Result) -> None:
        mirror.update(result)
        on_change(result)

    study = Study(plan, folder.journal, changed)
    # A complete run is still written and mirrored, as a crash may have come just before that.
    if not (was_complete := study.complete):
        cluster.import_ray(embedded=not plan.settings.address)
    mirror = Mirror(plan, folder)  # creates MLflow's tables while Ray starts
    reason = ""
    try:
        if was_complete:
            mirror.imported.wait()
        else:
            _search(study, mirror, say)
    except KeyboardInterrupt:
        study.interrupted = True
    except BaseException as error:
        reason = f"it failed with {type(error).__name__}"
        raise
    finally:
        try:
            folder.write(study.close(reason))
        finally:
            mlflow = mirror.close()
    return Run(study.result, folder.path, mlflow, was_complete)


def _search(study: Study, mirror: Mirror, say: Callable[[str], None]) -> None:
    settings = study.plan.settings
    with _stopping(study, signal.SIGINT), cluster.connect(settings.address) as scratch:
        resources = cluster.resources(settings)
        gpu = f" and {resources.gpus:g} GPU" if resources.gpus else ""
        say(f"Workers: {resources.slots}, each with {count(resources.cpus, 'core')}{gpu}")
        mirror.imported.wait()  # two threads that import pandas at once can deadlock
        from tuner.search.schedule import run_jobs

        with _stopping(study, signal.SIGTERM):  # only now, as Ray's start sets its own handler
            mirror.update(study.result)
            run_jobs(study, resources, scratch)


@contextmanager
def _stopping(study: Study, number: signal.Signals) -> Iterator[None]:
    """Have a signal end the search between two events, so that it tears nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        if study.interrupted:
            raise KeyboardInterrupt
        study.interrupted = True

    before = signal.signal(number, stop)
    try:
        yield
    finally:
        signal.signal(number, before)
