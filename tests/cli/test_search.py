"""Whole searches in a process of their own, on embedded Ray and real MLflow."""

import csv
import json
import os
import re
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.search.driving import DATA, drive, plan_for, toys, validation
from tuner import machine
from tuner.errors import InputError
from tuner.search import cluster, journal, mirror
from tuner.search.record import Result
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings

two_cores = pytest.mark.skipif(machine.cores() < 2, reason="needs two workers")


def search(folder, *flags, **options):
    return tuner(folder, "search", "--data", DATA, "--out", "run", *flags, **options)


def tuner(folder, *arguments, interrupt_on=None, kill_on=None, **variables):
    """Run a command as a user would, and note every process and socket that it has."""
    # The product's own settings are removed, to see that it makes them. Should it ever lapse, the
    # bootstrap file and DO_NOT_TRACK still keep Ray and MLflow from asking anything outside.
    assert cluster.environment(embedded=True)["RAY_USAGE_STATS_ENABLED"] == "0"
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    own = ("RAY_", "MLFLOW_", "TUNE_", "XDG_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    env |= {"HOME": str(home), "DO_NOT_TRACK": "1", "TUNER_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-m", "tuner", *arguments]
    seen = SimpleNamespace(folder=folder, run=folder / "run", processes={}, hosts=set(), maps="")
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        driver = psutil.Popen(
            command, cwd=folder, env=env | variables, stdout=out, stderr=err, start_new_session=True
        )
    give_up = time.time() + 300
    while driver.poll() is None:
        if time.time() > give_up:
            os.killpg(driver.pid, signal.SIGKILL)
        with suppress(psutil.Error, OSError):
            seen.maps = Path(f"/proc/{driver.pid}/maps").read_text() or seen.maps
        with suppress(psutil.Error):
            for process in driver, *driver.children(recursive=True):
                seen.processes.setdefault(process, set()).update(process.cmdline())
                for link in process.net_connections():
                    seen.hosts |= {end.ip for end in (link.laddr, link.raddr) if end}
        if interrupt_on and interrupt_on():
            os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
            interrupt_on = None
        if kill_on and kill_on():
            driver.kill()
            kill_on = None
        time.sleep(0.3)
    seen.status = driver.returncode
    seen.out, seen.err = (folder / "out").read_text(), (folder / "err").read_text()
    seen.baseline, seen.trials = journal.read(seen.run / "study.journal")
    return seen


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def survivors(seen):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in psutil.wait_procs(seen.processes, 1)[1] if alive(process)]


@pytest.fixture
def mlflow_runs(monkeypatch):
    for name, value in mirror.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    def read(folder):
        client = MlflowClient(f"sqlite:///{folder / 'mlflow.db'}")
        runs = client.search_runs([client.get_experiment_by_name("tuner").experiment_id])
        (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
        children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
        return client, parent, sorted(children, key=lambda run: int(run.data.params["trial"]))

    return read


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main")
    for name in "models.py", "metrics.py":
        (folder / name).write_text("raise SystemExit('the user\\'s own file was imported')")
    (folder / "witness").mkdir()
    models = toys("ease", "Raises", "Nan", "Witness", "lightgcn")
    return search(
        folder,
        *f"--objectives ndcg@10,aplt --models {models} --trials 21 --sampler grid".split(),
        *f"--set epochs=2 --set folder={folder / 'witness'} --workers 2".split(),
    )


def test_the_search_goes_on_past_failures_and_shows_the_front(main_job):
    assert main_job.status == 0, main_job.err
    assert len(main_job.trials) == 21
    failed = {trial.model for trial in main_job.trials if trial.status != "complete"}
    assert failed == {"Raises", "Nan"}
    assert "[bold]no luck[/bold]" in main_job.err
    assert "Traceback" in (main_job.run / "errors.txt").read_text()
    assert main_job.out.startswith("Stopped after") and "budget of 21 trials" in main_job.out
    assert "baseline  popularity" in main_job.out and "mlflow ui" in main_job.out
    assert not any(word in main_job.err for word in ("INFO", "WARN", "Warning", "ray::", "pid="))


def test_the_run_folder_is_the_record(main_job):
    points, front = table(main_job.run / "points.csv"), table(main_job.run / "front.csv")
    assert len(points) == sum(len(trial.points) for trial in main_job.trials)
    values = {(float(row["val_ndcg@10"]), float(row["val_aplt"])) for row in points}
    best = [a for a in values if not any(a != b and b[0] >= a[0] and b[1] >= a[1] for b in values)]
    assert [float(row["val_aplt"]) for row in front] == sorted(aplt for _, aplt in best)
    settings = json.loads((main_job.run / "settings.json").read_text())
    assert settings["format"] == 1 and settings["versions"]["ray"]
    assert settings["data"]["fingerprint"] == plan_for().task.split.fingerprint
    assert (main_job.run / "front.png").read_bytes().startswith(b"\x89PNG")


def test_mlflow_mirrors_it(main_job, mlflow_runs):
    client, parent, children = mlflow_runs(main_job.folder)
    assert parent.info.status == "FINISHED"
    files = {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert {"front.png", "front.csv", "points.csv"} <= files
    volumes = [each.value for each in client.get_metric_history(parent.info.run_id, "hypervolume")]
    assert len(volumes) == 21 and volumes == pytest.approx(sorted(volumes)) and volumes[-1] > 0
    on_front = {int(row["trial"]) for row in table(main_job.run / "front.csv")}
    for trial, child in zip(main_job.trials, children, strict=True):
        assert child.info.status == ("FAILED" if trial.error else "FINISHED")
        assert child.data.tags["on_front"] == str(trial.number in on_front).lower()
        assert {key: str(v) for key, v in trial.params.items()}.items() <= child.data.params.items()
        curve = client.get_metric_history(child.info.run_id, "val_ndcg_at_10")
        plain = {p.epoch: p.val["ndcg@10"] for p in trial.points if p.strength == 0}
        assert {each.step: each.value for each in curve} == plain


def test_embedded_ray_keeps_to_itself(main_job):
    assert main_job.hosts and main_job.hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    programs = {Path(word).name for words in main_job.processes.values() for word in words}
    assert "raylet" in programs and "dashboard.py" not in programs
    witness = json.loads(next((main_job.folder / "witness").iterdir()).read_text())
    assert witness["RAY_USAGE_STATS_ENABLED"] == "0"
    assert witness["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert not [
        path
        for path in (main_job.folder / "home").iterdir()
        if "ray" in path.name and path.is_dir()
    ]
    assert not survivors(main_job)
    assert "libtorch" not in main_job.maps


@two_cores
def test_two_warm_workers_do_all_the_work(main_job):
    workers = [
        words for words in main_job.processes.values() if any("ray::Worker" in w for w in words)
    ]
    assert len(workers) == 2


def test_a_serial_search_repeats_and_needs_no_mlflow(tmp_path):
    flags = {"models": "ease,bprmf", "set": "epochs=2", "trials": "12", "workers": "1", "seed": "3"}
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    seen = search(tmp_path, *arguments, "--json", MLFLOW_TRACKING_URI="unknown://ada:hunter2@host")
    assert seen.status == 0 and "incomplete" in seen.err and "hunter2" not in seen.err
    again = drive(plan_for(**flags), tmp_path / "again")
    assert validation(Result(again.goal, tuple(seen.trials))) == validation(
        Result(again.goal, again.trials)
    )
    assert [row["val_ndcg"] for row in json.loads(seen.out)["front"]] == [
        row.point.val["ndcg"] for row in again.front
    ]


def test_ctrl_c_keeps_what_is_finished(tmp_path, mlflow_runs):
    flag = tmp_path / "stuck"
    flags = f"--models {toys('ease', 'Stuck')} --set flag={flag} --trials 9 --workers 1"
    seen = search(tmp_path, *flags.split(), interrupt_on=flag.exists)
    assert seen.status == 130 and "Traceback" not in seen.err
    assert seen.out.endswith("To go on: tuner resume run\n")
    assert [trial.status for trial in seen.trials] == ["complete", "stopped"]
    assert {row["model"] for row in table(seen.run / "front.csv")} == {"ease"}
    _, parent, children = mlflow_runs(tmp_path)
    assert [run.info.status for run in (parent, *children)] == ["KILLED", "FINISHED", "KILLED"]
    assert not survivors(seen)


def test_resume_after_kill_9(tmp_path, mlflow_runs):
    flag, refused = tmp_path / "stuck", []

    def stuck_and_mirrored():
        if not flag.exists() or not (tmp_path / "mlflow.db").exists():
            return False
        with suppress(sqlite3.Error), closing(sqlite3.connect(tmp_path / "mlflow.db")) as store:
            if store.execute("select 1 from runs where status = 'FINISHED'").fetchall():
                with pytest.raises(InputError, match="in use") as error:
                    prepare_resume(ResumeSettings(run=tmp_path / "run"))
                refused.append(error)
        return bool(refused)

    flags = f"--models {toys('Bowl', 'Stuck')} --set flag={flag} --trials 4 --workers 1"
    killed = search(tmp_path, *flags.split(), kill_on=stuck_and_mirrored)
    try:
        assert killed.status == -signal.SIGKILL and refused
        assert [trial.status for trial in killed.trials] == ["complete", "stopped"]
        seen = tuner(tmp_path, "resume", "run", "--trials", "5")
    finally:
        for process in survivors(killed):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        words = " ".join(word for words in killed.processes.values() for word in words)
        for scratch in set(re.findall(r"--temp[-_]dir=(\S+/tuner-\w{8})\b", words)):
            shutil.rmtree(scratch, ignore_errors=True)

    assert seen.status == 0, seen.err
    assert vars(seen.trials[0]) == vars(killed.trials[0]) and seen.trials[1].model == "Stuck"
    assert [trial.status for trial in seen.trials] == ["complete"] * 5
    assert {row["trial"] for row in table(seen.run / "points.csv")} == set("01234")
    _, parent, children = mlflow_runs(tmp_path)
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * (1 + 5)
    assert not survivors(seen)


def test_all_failing_gives_the_first_error_even_after_a_lost_worker(tmp_path):
    flags = f"--models {toys('Raises', 'Dies')} --trials 3 --workers 1"
    seen = search(tmp_path, *flags.split(), MLFLOW_TRACKING_URI="unknown://")
    assert seen.status == 1
    assert seen.err.rstrip().endswith("ArithmeticError: [bold]no luck[/bold]")
    assert [trial.status for trial in seen.trials] == ["failed"] * 3
    assert "worker was lost" in seen.trials[1].error
