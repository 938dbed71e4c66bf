"""Runs a study in this process, one job after another, with no Ray."""

from contextlib import closing
from pathlib import Path

from tuner.results import journal
from tuner.results.point import Point
from tuner.search.execution.runner import run_job
from tuner.search.job import Outcome
from tuner.search.plan import prepare
from tuner.search.recording.folder import RunFolder
from tuner.search.study import Study
from tuner.settings import SearchSettings, resolve

TOYS = Path(__file__).with_name("toys.py")
DATA = "demo:3000"


def read_journal(path):
    """The baseline and the trials, with all their points. One under way reads as stopped."""
    baselines, past, *_ = journal.contents(path)
    return next(iter(baselines), None), sorted(
        (entry.trial for entry in past), key=lambda trial: trial.number
    )


def toys(*names):
    return ",".join(name if name.islower() else f"{TOYS}:{name}" for name in names)


def plan_for(spaces=None, **flags):
    return prepare(resolve(SearchSettings, {}, {"data": DATA, **flags}), spaces)


def pretend(job, task, device):
    """Bowl is best at x = 0.7, y = 0.1; the other toys are worse, and Raises fails."""
    if job.source.endswith("Raises"):
        return Outcome(0.0, 1.0, error="Traceback: no luck")
    x, y = job.params.get("x", 0), job.params.get("y", 0)
    val = {"ndcg": 0.1, "aplt": 0.1, "umad": 0.1, "gini": 0.1}
    if job.source.endswith("Bowl"):
        height = 1 - (x - 0.7) ** 2
        val |= {"ndcg": height, "aplt": height - abs(y - 0.1) / 10, "gini": 1 - x}
    return Outcome(0.0, 10.0 if job.source.endswith("Slope") else 1.0, (Point(0, val, val),))


def carry_out(study, job, work):
    """Step a job for as long as the study wants it to go on."""
    steps = work(job, study.plan.task, "cpu")
    for outcome in [steps] if isinstance(steps, Outcome) else steps:
        if not study.tell(job.number, outcome):
            break


def in_this_process(jobs, say=None, work=run_job):
    """Stands in for `run_on_workers`."""
    while not jobs.over and (job := jobs.ask(slots=1)):
        carry_out(jobs, job, work)
    return jobs


def drive(plan, folder, work=run_job):
    folder.mkdir(exist_ok=True)
    study = Study(plan, folder / "study.journal", lambda result: None)
    while job := study.ask(slots=1):
        carry_out(study, job, work)
    return study.close()


def invoke(plan, finish=float("inf"), work=pretend, jobs=None):
    """Two workers on a run folder, left unclosed after `finish` trials, as by a crash."""
    jobs, running = [] if jobs is None else jobs, []
    with closing(RunFolder(plan)) as folder:
        study = Study(plan, folder.journal, lambda result: None)
        while True:
            while len(running) < 2 and (job := study.ask(slots=2)):
                running.append(job)
                jobs.append(job)
            if not running or finish == 0:
                return study
            job = running.pop(0)
            carry_out(study, job, work)
            finish -= job.number >= 0


def validation(result):
    """Everything that validation decided, the clock aside."""
    return [
        (
            trial.number,
            trial.model,
            trial.params,
            point.epoch,
            point.reranking,
            point.val | {"seconds": 0},
        )
        for trial, point in [*result.rows(), *result.front]
    ]
