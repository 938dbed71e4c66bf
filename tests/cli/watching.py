"""Whole commands in a process of their own, watched as they run."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.search.driving import DATA, read_journal
from tuner.search.execution import cluster
from tuner.tracking import store

private_mounts = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode != 0,
    reason="needs the right to make a mount namespace",
)


def search(folder, *flags, **options):
    return tuner(folder, "search", "--data", DATA, "--out", "run", *flags, **options)


def tuner(folder, *arguments, meddle=None, launcher=(), **variables):
    """Run a command as a user would, and note every process and socket that it has.

    `meddle` is called with the driver's process again and again, until it returns true.
    """
    # The product's own settings are removed, to see that it makes them. Should it ever lapse, the
    # bootstrap file and DO_NOT_TRACK still keep Ray and MLflow from asking anything outside.
    assert cluster.environment(embedded=True)["RAY_USAGE_STATS_ENABLED"] == "0"
    home = folder / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    own = ("RAY_", "MLFLOW_", "TUNE_", "XDG_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    env |= {"HOME": str(home), "DO_NOT_TRACK": "1", "TUNER_CACHE_DIR": str(folder / "cache")}
    command = [*launcher, sys.executable, "-m", "tuner", *arguments]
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
        if meddle and meddle(driver):
            meddle = None
        time.sleep(0.3)
    seen.status = driver.returncode
    seen.out, seen.err = (folder / "out").read_text(), (folder / "err").read_text()
    if (seen.run / "study.journal").exists():
        seen.baseline, seen.trials = read_journal(seen.run / "study.journal")
    return seen


def sending(number, when):
    """Meddling that sends a signal: Ctrl-C to the whole group, as a terminal does."""

    def meddle(driver):
        if due := when():
            (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
        return due

    return meddle


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def survivors(seen, patience=1):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in psutil.wait_procs(seen.processes, patience)[1] if alive(process)]


def mlflow_runs(folder, uri=None):
    """The client, the one parent, and its children by trial."""
    os.environ.update(store.ENVIRONMENT)
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{folder / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("tuner").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [
        run
        for run in runs
        if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
        and "front_of" not in run.data.tags
    ]
    return client, parent, sorted(children, key=lambda run: int(run.data.params["trial"]))


def assert_whole(seen, budget, uri=None):
    """Exactly the budget of distinct finished trials, alike in the run folder and in MLflow."""
    assert seen.status == 0, seen.err
    assert [trial.number for trial in seen.trials] == list(range(budget))
    assert len({(trial.model, *trial.params.values()) for trial in seen.trials}) == budget
    complete = {trial.number for trial in seen.trials if trial.status == "complete"}
    assert {int(row["trial"]) for row in table(seen.run / "points.csv")} == complete
    _, parent, children = mlflow_runs(seen.folder, uri)
    assert parent.info.status == "FINISHED"
    assert [(run.info.run_name, run.info.status) for run in children] == [
        (
            f"{trial.number}-{trial.model}",
            {"complete": "FINISHED", "failed": "FAILED"}[trial.status],
        )
        for trial in seen.trials
    ]
    assert not survivors(seen)
