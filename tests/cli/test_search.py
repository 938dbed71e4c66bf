"""Whole searches in a process of their own, on embedded Ray and real MLflow."""

import json
from pathlib import Path

import pytest

from tests.cli.watching import mlflow_runs, search, survivors, table
from tests.search.driving import drive, plan_for, toys, validation
from tuner import machine
from tuner.results.result import Result

two_cores = pytest.mark.skipif(machine.cores() < 2, reason="needs two workers")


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
    assert settings["format"] == 3 and settings["versions"]["ray"]
    assert settings["data"]["fingerprint"] == plan_for().task.split.fingerprint
    assert (main_job.run / "front.png").read_bytes().startswith(b"\x89PNG")


def test_mlflow_mirrors_it(main_job):
    client, parent, children = mlflow_runs(main_job.folder)
    assert parent.info.status == "FINISHED"
    files = {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert {"front.png", "front.csv", "points.csv", "report.html"} <= files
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
    points = client.search_runs([parent.info.experiment_id], "metrics.on_front = 1")
    assert sorted(run.data.metrics["val_aplt"] for run in points) == [
        float(row["val_aplt"]) for row in table(main_job.run / "front.csv")
    ]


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
    titles = {"ray::Worker", "ray::_Inner.train"}  # when idle, and in a trial
    assert sum(bool(titles & words) for words in main_job.processes.values()) == 2


def test_a_serial_search_repeats_and_needs_no_mlflow(tmp_path):
    flags = {"models": "ease,bprmf", "set": "epochs=2", "trials": "12", "workers": "1", "seed": "3"}
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    seen = search(tmp_path, *arguments, "--json", MLFLOW_TRACKING_URI="unknown://ada:hunter2@host")
    assert seen.status == 0 and "incomplete" in seen.err and "hunter2" not in seen.err
    again = drive(plan_for(**flags), tmp_path / "again")
    assert validation(Result(again.goal, tuple(seen.trials))) == validation(
        Result(again.goal, again.trials)
    )
    printed = json.loads(seen.out)
    assert [row["val_ndcg"] for row in printed["front"]] == [
        row.point.val["ndcg"] for row in again.front
    ]
    assert printed["baselines"] == [printed["baseline"]]
    assert len(printed["held_on_test"]) == len(again.front) and len(printed["groups"]) == 4


def test_all_failing_gives_the_first_error(tmp_path):
    flags = f"--models {toys('Raises', 'Nan')} --trials 3 --workers 1"
    seen = search(tmp_path, *flags.split(), MLFLOW_TRACKING_URI="unknown://")
    assert seen.status == 1
    assert seen.err.rstrip().endswith("ArithmeticError: [bold]no luck[/bold]")
    assert [trial.status for trial in seen.trials] == ["failed"] * 3
