"""Runs cut short and taken up again, in this process and with no Ray."""

import csv
import json
import os
import shutil
import time
from contextlib import closing
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from pathlib import Path
from statistics import median

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from tests.search.driving import DATA, invoke, plan_for, pretend, read_journal, toys
from tuner.data import DataOptions, load, write_split
from tuner.errors import InputError
from tuner.evaluation.trial import fit_once
from tuner.report import summary
from tuner.results.columns import cells
from tuner.results.point import Point
from tuner.results.stored import open_run
from tuner.search.execution.runner import run_job
from tuner.search.job import Outcome
from tuner.search.recording import journal
from tuner.search.recording.folder import RunFolder
from tuner.search.resume import prepare_resume
from tuner.search.study import Study
from tuner.settings import ResumeSettings
from tuner.tracking import store
from tuner_models import model_class
from tuner_models.base import Context

RUN = Path("run")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def begin(models=("Bowl",), **flags):
    return plan_for(models=toys(*models), out=RUN, **flags)


def resumed(run=RUN, **flags):
    return prepare_resume(ResumeSettings(run=run, **flags))


def configurations(result):
    return {trial.number: (trial.model, *trial.params.values()) for trial in result.trials}


def edit_settings(change):
    record = json.loads((RUN / "settings.json").read_text())
    change(record)
    (RUN / "settings.json").write_text(json.dumps(record))


def test_a_journal_cut_anywhere_resumes_to_exactly_the_budget():
    flags = {"trials": 4, "require": ["gini>=0.01"], "sampler": "random"}
    invoke(begin(("Bowl", "Raises"), **flags)).close()
    path = RUN / "study.journal"
    whole = path.read_bytes()
    ends = list(accumulate(map(len, whole.splitlines(keepends=True))))
    for end in ends[1:]:
        path.write_bytes(whole[: end - 9])
        before = read_journal(path)[1]
        kept = {trial.number: vars(trial) for trial in before if trial.status != "stopped"}
        jobs = []
        result = invoke(resumed(), jobs=jobs).close()

        after = read_journal(path)[1]
        assert sorted(job.number for job in jobs if job.number >= 0) == sorted(
            {0, 1, 2, 3} - {*kept}
        )
        assert all(vars(after[number]) == trial for number, trial in kept.items())
        assert all(after[trial.number].params == trial.params for trial in before)
        assert len(set(configurations(result).values())) == len(after) == len(result.history) == 4
        storage = JournalStorage(JournalFileBackend(str(path)))
        states = optuna.load_study(study_name=journal.STUDY, storage=storage).trials
        assert all(each.state.is_finished() for each in states)


def test_an_interrupted_run_keeps_its_front_and_reruns_what_was_stopped():
    study = invoke(begin(trials=9, objectives="aplt,gini"), finish=6)
    study.interrupt()
    study.tell(6, Outcome(0.0, 1.0, error="The worker was lost"))
    first = study.close()
    assert [trial.number for trial in first.having("stopped")] == [6, 7]

    again = invoke(resumed(), finish=0)
    assert again.result.history == first.history and again.result.goal == first.goal
    assert [row.point for row in again.result.front] == [row.point for row in first.front]
    last = invoke(resumed()).close()
    assert configurations(first).items() < configurations(last).items()
    assert len(last.having("complete")) == len(last.trials) == 9


def test_trials_that_beat_an_interrupted_baseline_home_are_kept():
    plan = begin(trials=1)
    with closing(RunFolder(plan)) as folder:
        study = Study(plan, folder.journal, lambda result: None)
        _, first = study.ask(2), study.ask(2)
        study.tell(0, pretend(first, None, "cpu"))
        study.close("interrupted")
    jobs = []
    result = invoke(resumed(), jobs=jobs).close()
    assert [job.source for job in jobs] == ["popularity"] and len(result.front) == 1


def test_a_run_of_format_1_opens_whole_and_goes_on():
    shutil.copytree(Path(__file__).parents[1] / "stored/format_1", RUN)
    written = {name: table(RUN / f"{name}.csv") for name in ("points", "front")}
    result = open_run(RUN).result
    for name, rows in ("points", result.rows()), ("front", result.front):
        for row, before in zip(rows, written[name], strict=True):
            own = {key: str(value) for key, value in cells(row).items()}
            assert {key: value for key, value in before.items() if value}.items() <= own.items()

    plan = resumed(trials=4)
    assert not plan.settings.halving
    trial, point = next(row for row in result.rows() if row.point.strength)
    model = model_class(trial.model)(**trial.params)
    again = fit_once(
        model, plan.task, Context(), pick_epoch=False, reranker=plan.task.reranker_of(point)
    )
    assert again.val | {"seconds": 0} == pytest.approx(point.val | {"seconds": 0})
    after = invoke(plan, work=run_job).close()
    assert [trial.points for trial in after.trials[:2]] == [each.points for each in result.trials]
    assert len(after.having("complete")) == len(open_run(RUN).result.trials) == 4


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("sampler", ["tpe", "nsga2"])
def test_samplers_relearn(sampler):
    invoke(begin(sampler=sampler, trials=64)).close()
    study = invoke(resumed(trials=72))
    result = study.close()
    assert len(set(configurations(result).values())) == 72
    # By chance, the median distance would be 0.25.
    assert median(abs(trial.params["x"] - 0.7) for trial in result.trials[64:]) < 0.12


def test_a_raised_budget_repeats_no_draw_and_is_remembered():
    invoke(begin(sampler="random", trials=3)).close()
    invoke(resumed(trials=6), finish=1)
    result = invoke(resumed()).close()
    assert len({trial.params["x"] for trial in result.trials}) == 6


def test_a_grid_goes_on_to_its_end():
    invoke(begin(("Small", "popularity"), sampler="grid", set=["x=1,3"]), finish=2)
    result = invoke(resumed()).close()
    assert len(set(configurations(result).values())) == len(result.trials) == 4 + 1
    assert invoke(resumed(trials=50), finish=0).complete


def test_time_spent_counts_and_pauses_do_not(monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    invoke(replace(begin(time="1h"), started=now - 3000), finish=2)
    now += 86400
    jobs = []
    study = invoke(resumed(), finish=1, jobs=jobs)
    assert jobs[0].deadline == pytest.approx(now + 600, abs=0.01)
    now += 605
    assert study.over and "time budget" in study.close().reason

    assert invoke(resumed(time="1h"), finish=0).complete
    with pytest.raises(InputError, match=r"has spent 60\.1 min"):
        resumed(time="10m")
    jobs.clear()
    invoke(resumed(time="2h"), finish=1, jobs=jobs)
    assert (jobs[0].number, jobs[0].deadline) == (3, pytest.approx(now + 3595, abs=0.01))


def test_a_given_budget_replaces_the_default_one():
    invoke(begin(), finish=3)
    assert str(resumed().budget) == "90 s" and str(resumed(trials=7).budget) == "7 trials"
    with pytest.raises(InputError, match="has begun 5 trials"):
        resumed(trials=4)


@pytest.mark.parametrize("flag", ["data", "groups", "tail"])
def test_moved_files_are_found_and_changed_ones_refused(flag, tmp_path, monkeypatch):
    split = load(DataOptions(data=DATA)).split
    write_split(split, Path("data"))
    groups = (f"{user},{number % 2}\n" for number, user in enumerate(split.users))
    Path("groups").write_text("user,group\n" + "".join(groups))
    Path("tail").write_text("".join(f"{item}\n" for item in split.items[:40]))
    invoke(begin(data="data", groups="groups", tail="tail", trials=3), finish=1)
    Path("elsewhere").mkdir()
    RUN.rename("elsewhere/run")
    monkeypatch.chdir("elsewhere")
    assert resumed().resumed

    moved = (tmp_path / flag).rename("moved")
    assert len(invoke(resumed(**{flag: "moved"})).close().trials) == 3
    file = moved / "test.tsv" if flag == "data" else moved
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-9]))
    with pytest.raises(InputError, match=f"--{flag} .*moved has changed"):
        resumed()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r["settings"].update(objectives=["ndcg", "gini"]), "--objectives has changed"),
        (lambda r: r["settings"].update(seed=1), "--seed has changed from 0 to 1"),
        (lambda r: r["models"]["Bowl"]["searched"].pop("x"), "their ranges have changed"),
        (lambda r: r.update(format=7), "has format 7"),
        (lambda r: r.pop("models"), "not as a search wrote it"),
    ],
)
def test_changed_settings_are_refused_by_name(change, message):
    invoke(begin(trials=3), finish=1)
    edit_settings(change)
    with pytest.raises(InputError, match=message):
        resumed()


def test_a_journal_damaged_before_its_end_is_refused():
    invoke(begin(trials=3), finish=1)
    path = RUN / "study.journal"
    path.write_bytes(path.read_bytes().replace(b"\n", b"?\n", 1))
    with pytest.raises(InputError, match="damaged"):
        resumed()


def test_two_drivers_cannot_open_one_run():
    plan = begin(trials=3)
    with closing(RunFolder(plan)), pytest.raises(InputError, match="in use"):
        resumed()
    with pytest.raises(InputError, match="holds a run"):
        RunFolder(plan)
    assert len(invoke(resumed()).close().trials) == 3


def test_mlflow_follows_the_run_folder(tmp_path, monkeypatch):
    for name, value in store.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    from tuner.tracking.tracker import Tracker

    def send(result, plan, name):
        record = json.loads((RUN / "settings.json").read_text())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / name}")
        client, experiment = store.Store().open()
        tracker = Tracker(client, experiment, RUN, record, plan.started)
        list(tracker.send_trials(result))
        tracker.send_files(result, [])
        tracker.finish(result)
        runs = client.search_runs([client.get_experiment_by_name("tuner").experiment_id])
        (parent,) = [run for run in runs if "run_key" in run.data.tags]
        return client, parent, {run.info.run_name: run for run in runs if run is not parent}, runs

    MlflowClient(f"sqlite:///{tmp_path / 'one.db'}").search_experiments()
    shutil.copy("one.db", "other.db")
    plan = begin(trials=5)
    client, parent, early, _ = send(invoke(plan, finish=3).close("interrupted"), plan, "one.db")
    half_sent = {"mlflow.parentRunId": parent.info.run_id}
    client.create_run(parent.info.experiment_id, tags=half_sent, run_name="4-Bowl")

    plan = resumed(trials=8)
    result = invoke(plan).close()
    for name in "one.db", "one.db", "other.db":
        client, now, children, runs = send(result, plan, name)
        assert [run.info.status for run in runs] == ["FINISHED"] * (1 + 8)
        assert {name for name, run in children.items() if run.data.tags["on_front"] == "true"} == {
            f"{row.trial.number}-Bowl" for row in result.front
        }
        history = client.get_metric_history(now.info.run_id, "hypervolume")
        assert sorted(each.step for each in history) == list(range(1, 9))
        assert now.data.tags["budget"] == "8 trials"
        same = [now.info.run_id == parent.info.run_id]
        same += [
            children[f"{n}-Bowl"].info.run_id == early[f"{n}-Bowl"].info.run_id for n in (0, 2)
        ]
        assert same == [name == "one.db"] * 3


def written(plan):
    result = invoke(plan).close()
    with closing(RunFolder(replace(plan, resumed=True))) as folder:
        folder.write(replace(result, reason=""))


@pytest.mark.parametrize("kept", [None, 0, 8])
def test_a_journal_that_has_lost_trials_overwrites_nothing(kept):
    written(begin(trials=4))
    path, tables = RUN / "study.journal", (RUN / "points.csv").read_bytes()
    lines = path.read_bytes().splitlines(keepends=True)
    path.unlink() if kept is None else path.write_bytes(b"".join(lines[:kept]))
    for attempt in (lambda: resumed(trials=6)), (lambda: open_run(RUN)):
        with pytest.raises(InputError, match=r"points\.csv beside it has trial 3"):
            attempt()
    assert (RUN / "points.csv").read_bytes() == tables
    (RUN / "points.csv").rename("kept.csv")
    assert len(invoke(resumed()).close().trials) == 4


def test_a_journal_that_lacks_any_line_before_its_last_is_refused():
    invoke(begin(("Bowl", "Raises"), trials=3)).close()
    path = RUN / "study.journal"
    lines = path.read_bytes().splitlines(keepends=True)
    for at in range(len(lines) - 1):
        path.write_bytes(b"".join(lines[:at] + lines[at + 1 :]))
        with pytest.raises(InputError, match="damaged"):
            open_run(RUN)


def test_the_journal_needs_no_symlinks(monkeypatch):
    monkeypatch.setattr(os, "symlink", lambda *_: pytest.fail("exFAT and SMB have none"))
    assert len(invoke(begin(trials=2)).close().trials) == 2


def test_a_further_attempt_adds_to_the_points_of_the_first():
    def attempt(plan, *epochs, lost=False):
        with closing(RunFolder(plan)) as folder:
            study = Study(plan, folder.journal, lambda result: None)
            while (job := study.ask(1)).number < 0:
                study.tell(job.number, pretend(job, None, "cpu"))
            for epoch in epochs:
                values = {"ndcg": epoch / 10, "aplt": 0.1}
                point = Point(epoch, values, values)
                assert study.tell(0, Outcome(0.0, 1.0, (point,), last=False))
            if lost:
                study.lose(0, Outcome(0.0, 1.0, error="The worker was lost"))
            study.interrupt()
            front = [row.point.epoch for row in study.close().front]
        return [point.epoch for point in open_run(RUN).result.trials[0].points], front

    assert attempt(begin(("Slope",), trials=1), 1, 2, 4) == ([1, 2, 4], [4])
    assert attempt(resumed()) == attempt(resumed(), 1, lost=True) == ([1, 2, 4], [4])
    assert attempt(resumed(), 1, 2, 4, 8) == ([1, 2, 4, 8], [8])


@pytest.mark.parametrize(("name", "value"), [("k", 10), ("protocol", "audit"), ("rules", 1)])
def test_edited_settings_do_not_relabel_what_was_measured(name, value):
    invoke(begin(trials=1)).close()
    edit_settings(lambda record: record["settings"].update({name: value}))
    with pytest.raises(InputError, match=f"--{name} has changed"):
        open_run(RUN)


def test_settings_that_lack_any_key_are_refused_or_do_not_need_it():
    invoke(begin(trials=1)).close()
    whole, refused = (RUN / "settings.json").read_text(), set()
    record = json.loads(whole)
    paths = [(key,) for key in record]
    paths += [(key, inner) for key in ("settings", "data", "budget") for inner in record[key]]
    paths += [("models", "Bowl", key) for key in record["models"]["Bowl"]]
    for *outer, key in paths:
        (RUN / "settings.json").write_text(whole)
        edit_settings(lambda record, at=outer, key=key: reduce(dict.get, at, record).pop(key))
        try:
            stored = open_run(RUN)
            summary.protocol(stored), summary.search(stored), summary.ranges(stored), resumed()
        except InputError:
            refused.add(key)
    assert {"key", "k", "fingerprint", "fair", "searched", "versions"} <= refused
