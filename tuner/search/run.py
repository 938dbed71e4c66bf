"""Run a plan: the study on Ray, recorded in a run folder and mirrored to MLflow."""

import errno
import shlex
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tuner.errors import SearchError
from tuner.report.importance import Importance
from tuner.search import cluster
from tuner.search.folder import RunFolder
from tuner.search.mirror import Mirror
from tuner.search.plan import Plan
from tuner.search.record import Result
from tuner.search.retrain import retrain_front
from tuner.search.study import Study


class Run(NamedTuple):
    result: Result
    folder: Path
    mlflow: str  # a line for the user: where the mirror is, or why it is incomplete
    was_complete: bool  # a resumed run had nothing left to do
    importances: Sequence[Importance]


def run(
    plan: Plan,
    say: Callable[[str], None] = lambda line: None,
    on_change: Callable[[Result], None] = lambda result: None,
) -> Run:
    """Search until a budget is spent or Ctrl-C is pressed. Results are always written."""
    with closing(RunFolder(plan)) as folder:
        try:
            return _run_in(folder, plan, say, on_change)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            where = f" at {error.filename}" if error.filename else ""
            resume = f"tuner resume {shlex.quote(str(folder.path))}"
            raise SearchError(
                f"The disk is full{where}, so the search stopped. Its finished trials are kept. "
                f"Make room, or move the run, then go on: {resume}"
            ) from None


def _run_in(
    folder: RunFolder, plan: Plan, say: Callable[[str], None], on_change: Callable[[Result], None]
) -> Run:
    def changed(result: Result) -> None:
        if not result.reason:  # the last is mirrored once its files are written
            mirror.update(result)
        on_change(result)

    study = Study(plan, folder.journal, changed)
    # A complete run is still written and mirrored, as a crash may have come just before that.
    if not (was_complete := study.complete):
        cluster.import_ray(embedded=not plan.settings.cluster)
        import_module("tuner.search.schedule")  # two threads that import pandas can deadlock
    mirror = Mirror(folder, plan.started)  # creates MLflow's tables while Ray starts
    reason = ""
    try:
        if not was_complete:
            mirror.update(study.result)
            _search(study, say)
    except KeyboardInterrupt:
        study.interrupted = True
    except BaseException as error:
        reason = f"it failed with {type(error).__name__}"
        raise
    finally:
        try:
            mirror.imported.wait()
            result = study.close(reason)
            folder.write(result)
            if plan.settings.retrain and not (reason or study.interrupted):
                folder.add("retrained.csv", retrain_front(plan, result, say))
        finally:
            mirror.update(study.result)
            mlflow = mirror.close()
    return Run(study.result, folder.path, mlflow, was_complete, folder.importances)


def _search(study: Study, say: Callable[[str], None]) -> None:
    from tuner.search.capacity import Capacity
    from tuner.search.schedule import run_jobs

    settings = study.plan.settings
    with _stopping(study, signal.SIGINT), cluster.connect(settings.cluster) as scratch:
        capacity = Capacity(settings, study.plan.memory)
        say(
            f"{capacity}, on the cluster at {settings.cluster}"
            if settings.cluster
            else f"{capacity}"
        )
        with _stopping(study, signal.SIGTERM):  # only now, as Ray's start sets its own handler
            run_jobs(study, capacity, scratch)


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
