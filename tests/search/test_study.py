import random
import time
from collections import Counter
from dataclasses import replace
from statistics import median

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from tests.search.driving import DATA, drive, plan_for, pretend, read_journal, toys, validation
from tuner.data import DataOptions, load, write_split
from tuner.results.point import BASELINE
from tuner.results.space import Space
from tuner.search.execution.runner import run_job
from tuner.search.job import Job, Outcome
from tuner.search.recording import journal
from tuner.search.study import Study

SAMPLERS = ["tpe", "gp", "nsga2", "nsga3", "random", "grid"]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_defaults_come_first_and_a_finite_space_is_tried_once(sampler, tmp_path):
    models = toys("Slope", "Small", "popularity")
    plan = plan_for(models=models, set=["Slope.x=0.1,0.5"], sampler=sampler, trials=50)
    result = drive(plan, tmp_path, pretend)
    tried = [(trial.model, *trial.params.values()) for trial in result.trials]
    assert tried[:3] == [("Small", 2, "plain"), ("popularity",), ("Slope", 0.5, 0.5, 1000)]
    assert len(tried) == len(set(tried)) == 6 + 1 + 2
    assert "exhausted" in result.reason


@pytest.mark.parametrize(
    ("sampler", "trials"), [("tpe", 60), ("gp", 24), ("nsga2", 90), ("nsga3", 90)]
)
def test_samplers_learn_the_model_and_its_hyperparameters(sampler, trials, tmp_path):
    plan = plan_for(models=toys("Bowl", "Slope", "Raises"), sampler=sampler, trials=trials)
    result = drive(plan, tmp_path, pretend)
    late = [trial for trial in result.trials[trials // 2 :] if trial.model == "Bowl"]
    assert len(result.trials) == trials and len(late) > trials / 5
    # By chance, the median distance would be 0.25.
    assert median(abs(trial.params["x"] - 0.7) for trial in late) < 0.15
    assert len(result.having("failed")) <= 4


def test_a_constraint_steers_the_sampler_and_bounds_the_front(tmp_path):
    result = drive(
        plan_for(models=toys("Bowl"), require=["gini>=0.7"], trials=60), tmp_path, pretend
    )
    assert median(trial.params["x"] for trial in result.trials[30:]) < 0.45
    assert result.front and all(row.trial.params["x"] <= 0.3 for row in result.front)
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "study.journal")))
    best = optuna.load_study(study_name=journal.STUDY, storage=storage).best_trials
    assert {trial.number for trial in best} == {row.trial.number for row in result.front}


def test_without_accuracy_the_baseline_binds_even_trials_that_beat_it_home(tmp_path):
    plan = plan_for(models=toys("Small"), objectives="aplt,umad", trials=1)
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    baseline, first = study.ask(2), study.ask(2)
    assert baseline.number == BASELINE and study.ask(2) is None
    study.tell(first.number, pretend(first, None, "cpu"))
    assert not study.over
    study.tell(BASELINE, pretend(Job(0, "Bowl", {"x": 0.7}, 0, 1), None, "cpu"))
    result = study.close()
    assert [str(each) for each in result.goal.constraints] == ["ndcg>=1*popularity"]
    assert not result.front and result.nearest(1)[0].trial.number == 0


def test_fair_turns_share_seconds_and_respect_each_grid(tmp_path):
    spaces = [
        replace(Space.of(toys("Bowl")), start={"x": 0.9}),
        Space.of(toys("Slope")),
        Space.grid(toys("Small"), {"x": [1, 3]}),
    ]
    plan = replace(plan_for(spaces, trials=35, time="1h"), fair=True)
    result = drive(plan, tmp_path, pretend)
    assert Counter(trial.model for trial in result.trials) == {"Bowl": 30, "Slope": 3, "Small": 2}
    assert result.trials[0].params["x"] == 0.9


def test_a_trial_past_its_deadline_gives_what_it_has():
    job = Job(0, toys("Slope"), {}, 0, 1, deadline=time.time() + 3600, share=0.0)
    steps = run_job(job, plan_for().task, "cpu")
    assert [point.epoch for outcome in steps for point in outcome.points] == [1]


def test_one_trial_runs_however_short_the_time(tmp_path):
    plan = replace(plan_for(models=toys("Bowl"), time="1s"), started=0.0)
    result = drive(plan, tmp_path, pretend)
    assert len(result.trials) == 1 and result.reason == "the time budget of 1 s was reached"


def test_a_trial_that_ignores_the_deadline_is_stopped(tmp_path, monkeypatch):
    plan = plan_for(models=toys("Bowl"), time="1h")
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    for job in study.ask(2), study.ask(2):
        study.tell(job.number, pretend(job, None, "cpu"))
    assert study.ask(2).deadline == plan.started + 3600 and not study.over
    monkeypatch.setattr(time, "time", lambda: plan.started + 3605)
    assert study.over
    result = study.close()
    assert [trial.status for trial in result.trials] == ["complete", "stopped"]
    assert "time budget" in result.reason


def test_the_journal_gives_back_every_trial(tmp_path):
    plan = plan_for(models=toys("ease", "Raises", "Nan"), objectives="ndcg@5,aplt", trials=4)
    result = drive(plan, tmp_path)
    statuses = {trial.model: trial.status for trial in result.trials}
    baseline, trials = read_journal(tmp_path / "study.journal")
    assert [vars(trial) for trial in trials] == [vars(trial) for trial in result.trials]
    assert baseline.points == result.baseline.trial.points
    assert statuses == {"ease": "complete", "Raises": "failed", "Nan": "failed"}
    assert "toys.py" in trials[0].error and "ArithmeticError" in trials[0].error


def test_the_baseline_need_not_have_sparsity(tmp_path):
    result = drive(plan_for(objectives="ndcg,sparsity", trials=1), tmp_path)
    assert "sparsity" not in result.baseline.point.val and result.front[0].point.val["sparsity"] > 0


def test_validation_depends_on_the_seed_and_not_on_test_or_row_order(tmp_path):
    def search(name, seed=0):
        flags = {"models": "ease,bprmf", "set": ["epochs=3"], "trials": 14, "seed": seed}
        return drive(plan_for(data=str(tmp_path / name), **flags), tmp_path / f"run-{name}-{seed}")

    split = load(DataOptions(data=DATA)).split
    for name in "plain", "shuffled", "retested":
        write_split(split, tmp_path / name)
    for path in (tmp_path / "shuffled").iterdir():
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(random.Random(0).sample(lines, len(lines))))
    test = tmp_path / "retested" / "test.tsv"
    kept = test.read_text().splitlines(keepends=True)[::3]
    test.write_text("".join(kept) + f"{split.users[0]}\tnew item\t5\n")

    plain, retested = search("plain"), search("retested")
    assert len(plain.having("complete")) == 14
    assert validation(plain) == validation(search("shuffled")) == validation(retested)
    assert plain.front[0].point.test["ndcg"] != retested.front[0].point.test["ndcg"]
    assert [t.params for t in search("plain", seed=1).trials] != [t.params for t in plain.trials]


def test_a_trial_lost_for_anothers_fault_waits_for_it_and_one_at_fault_fails(tmp_path):
    study = Study(plan_for(models=toys("Bowl"), trials=2), tmp_path / "journal", lambda _: None)
    baseline, hog, innocent = study.ask(3), study.ask(3), study.ask(3)
    study.tell(BASELINE, pretend(baseline, None, "cpu"))
    lost = Outcome(0.0, 1.0, error="The worker was lost")
    study.lose(innocent.number, lost)
    assert study.ask(3).params == innocent.params
    study.lose(innocent.number, lost)
    assert study.ask(3) is None and not study.over

    order = []
    study.lose(hog.number, lost)
    while job := study.ask(3):
        order.append(job.number)
        assert study.ask(3) is None
        if job.number == hog.number:
            study.lose(job.number, lost)
        else:
            study.tell(job.number, pretend(job, None, "cpu"))
    assert order == [1, 0, 0] and study.over
    assert [trial.status for trial in study.close().trials] == ["complete", "failed"]


def test_time_that_runs_out_between_trials_is_the_reason(tmp_path, monkeypatch):
    plan = plan_for(models=toys("Bowl"), time="1h")
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    for job in study.ask(2), study.ask(2):
        study.tell(job.number, pretend(job, None, "cpu"))
    monkeypatch.setattr(time, "time", lambda: plan.started + 3605)
    assert study.over and study.close().reason == "the time budget of 60 min was reached"


@pytest.mark.parametrize(("baseline_ends", "ends"), [(5, 33), (25, 45), (None, 120)])
def test_a_first_trial_that_hangs_is_named_and_bounded(tmp_path, monkeypatch, baseline_ends, ends):
    plan = plan_for(models=toys("Bowl"), time="30s")
    monkeypatch.setattr(time, "time", lambda: plan.started + now)
    now, said = 0, []
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    baseline, _ = study.ask(2), study.ask(2)
    while not study.over:
        now += 0.5
        if now == baseline_ends:
            study.tell(BASELINE, pretend(baseline, None, "cpu"))
        said += filter(None, [study.reminder()])
    assert now == ends + 0.5 and "trial 0 (Bowl)" in said[0] and len(said) < 5
    assert "time budget" in study.close().reason


def test_the_wait_for_a_clusters_first_node_is_not_charged(tmp_path, monkeypatch):
    plan = plan_for(models=toys("Bowl"), time="30s")
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    monkeypatch.setattr(time, "time", lambda: plan.started + 600)
    study.pause(598)
    assert not study.over and (plan.spent, study.seconds_left) == pytest.approx((2, 28))
    assert [study.ask(2), study.ask(2)][1].deadline == pytest.approx(plan.started + 628, abs=0.01)


@pytest.mark.parametrize(
    ("flags", "spare"), [({}, True), ({"trials": 50}, False), ({"equal": True}, False)]
)
def test_idle_cores_get_cpu_models_where_that_costs_the_others_nothing(tmp_path, flags, spare):
    plan = plan_for(models="ease,bprmf,itemknn,rp3beta", time="1h", **flags)
    study = Study(plan, tmp_path / "study.journal", lambda result: None)
    assert study.ask_for_cpu(8, lambda needs: True) is None  # the baseline waits
    study.ask(8)
    jobs = [study.ask_for_cpu(8, lambda needs: True) for _ in range(4)]
    assert {job and job.source for job in jobs} == ({"itemknn", "rp3beta"} if spare else {None})


def test_a_plug_ins_own_error_is_no_full_disk(tmp_path):
    def work(job, task, device):
        full = Outcome(0.0, 1.0, error="OSError: [Errno 28] No space left on device")
        return full if job.number == 0 else pretend(job, task, device)

    result = drive(plan_for(models=toys("Bowl"), trials=2), tmp_path, work)
    assert [trial.status for trial in result.trials] == ["failed", "complete"]


def test_a_trial_that_runs_out_of_gpu_memory_runs_once_more_with_nothing_beside_it(tmp_path):
    study = Study(plan_for(models=toys("Bowl"), trials=3), tmp_path / "journal", lambda _: None)
    study.tell(BASELINE, pretend(study.ask(2), None, "cpu"))
    large, small = study.ask(2), study.ask(2)
    full = Outcome(0.0, 1.0, error="CUDA out of memory", out_of_gpu_memory=True)
    study.tell(large.number, full)
    assert study.ask(2) is None
    study.tell(small.number, pretend(small, None, "cpu"))
    assert study.ask(2).number == large.number and study.ask(2) is None
    study.tell(large.number, full)
    assert study.result.trials[-1].status == "failed" and study.ask(2).number == 2
