"""The front as MLflow runs, on real stores."""

import csv
import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow.entities import Metric, Param

from tests.report.runs import drawn, stored, with_today
from tests.search.driving import invoke
from tuner.results.columns import as_csv, columns
from tuner.search.recording.mirror import mirror_folder
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings
from tuner.tracking import bulk
from tuner.tracking.description import DESCRIPTION, VIEW
from tuner.tracking.store import Store
from tuner.tracking.tracker import Tracker


def send(run):
    client, experiment = Store().open()
    tracker = Tracker(client, experiment, run.path, run.record | {"key": "k"}, 0.0)
    list(tracker.send_trials(run.result))
    list(tracker.send_front(run.result))
    return client, experiment


def parent_of(client, experiment):
    (parent,) = client.search_runs([experiment], "tags.run_key != ''")
    return parent


@pytest.mark.parametrize("store", ["sqlite", "file"])
def test_the_saved_scatter_has_the_rows_of_the_csv_files_and_none_that_are_stale(
    store, tmp_path, monkeypatch
):
    if store == "file":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "files").as_uri())
    fronts, ids = [], []
    for trials in drawn(2), drawn(4):  # a search, then the same one resumed
        run = with_today(stored("shop", trials))
        client, experiment = send(run)
        tags = client.get_experiment(experiment).tags
        ((key, view),) = ((key, text) for key, text in tags.items() if key.startswith(VIEW))
        assert key.removeprefix(VIEW) in parent_of(client, experiment).data.tags[DESCRIPTION]
        state = json.loads(json.loads(view)["state"])
        marks = client.search_runs([experiment], state["searchFilter"])
        axes = [
            chart[axis]["key"] for chart in state["compareRunCharts"] for axis in ("xaxis", "yaxis")
        ]
        assert axes == ["val_aplt", "val_ndcg", "test_aplt", "test_ndcg"]

        rows = [*run.result.front, *run.result.baselines]
        table = csv.DictReader(as_csv(columns(run.result.goal, rows), rows).splitlines())
        assert sorted(
            (x.data.params["trial"], x.data.params["point"], *map(x.data.metrics.get, axes))
            for x in marks
        ) == sorted((x["trial"], x["point"], *(float(x[key]) for key in axes)) for x in table)
        front = client.search_runs([experiment], "metrics.on_front = 1")
        assert len(front) == len(run.result.front) == len(marks) - 2
        fronts.append({each.info.run_name for each in front})
        ids.append({each.info.run_id for each in front})
    assert fronts[0] - fronts[1] and len(ids[0] & ids[1]) == len(fronts[0] & fronts[1]) > 0


def test_a_description_that_the_user_has_edited_stays():
    mirror_folder(Path("run"))
    client, experiment = Store().open()
    parent = parent_of(client, experiment)
    assert "A tuner search for the best ndcg, aplt." in parent.data.tags[DESCRIPTION]
    client.set_tag(parent.info.run_id, DESCRIPTION, "mine")
    invoke(prepare_resume(ResumeSettings(run=Path("run"), trials=3))).close()
    mirror_folder(Path("run"))
    assert parent_of(client, experiment).data.tags[DESCRIPTION] == "mine"


def test_rows_written_at_once_are_those_that_the_client_writes(monkeypatch):
    client, experiment = Store().open()
    values = {"a": 0.1, "b": math.nan, "c": -math.inf}
    metrics = [Metric(key, value, 5, 0) for key, value in values.items()]
    metrics += [Metric("curve", value, 5, step) for step, value in [(9, 0.2), (2, 0.7)]]
    run = bulk.FinishedRun(
        "it's", 7, 8, metrics, [Param("p", "'; --" * 2000)], {"t": "u"}, "FAILED"
    )

    def written():
        ((key, _),) = bulk.create_runs(client, experiment, [run])
        with closing(sqlite3.connect("mlflow.db")) as database:
            rows = sorted(line.replace(key, "ID") for line in database.iterdump() if key in line)
        assert list(bulk.delete_runs(client, [key])) == [key]
        assert client.get_run(key).info.lifecycle_stage == "deleted"
        return rows

    at_once = written()
    monkeypatch.setattr(bulk, "_is_sqlite", lambda client: False)
    assert at_once == written() and len(at_once) == 13
