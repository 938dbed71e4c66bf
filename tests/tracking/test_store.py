"""What mirroring does to the user's MLflow store, on real ones."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.search.driving import invoke
from tuner.errors import SearchError
from tuner.search.recording.mirror import mirror_folder
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings
from tuner.tracking.store import TIMEOUT, Store

RUN = Path("run")


def families():
    """The client, and each parent with the names of its children."""
    client, experiment = Store().open()
    runs = client.search_runs([experiment])
    parents = {run.info.run_id: [] for run in runs if "run_key" in run.data.tags}
    for run in (run for run in runs if "trial" in run.data.params):
        parents.get(run.data.tags.get("mlflow.parentRunId"), []).append(run.info.run_name)
    return client, {parent: sorted(names) for parent, names in parents.items()}


def test_only_the_runs_own_files_are_uploaded():
    for name in "ratings.csv", "notes.txt", "plan.md", "errors.txt":
        (RUN / name).write_text("private")
    mirror_folder(RUN)
    client, (parent,) = families()
    assert [each.path for each in client.list_artifacts(parent)] == ["errors.txt"]


def test_an_older_store_is_left_as_it_is():
    import sqlalchemy
    from alembic import command
    from mlflow.store.db import utils

    Path("mlflow.db").unlink()
    uri = "sqlite:///mlflow.db"
    utils.InitialBase.metadata.create_all(sqlalchemy.create_engine(uri))
    command.upgrade(utils._get_alembic_config(uri), "+8")
    with pytest.raises(SearchError, match="cut short, and it holds nothing"):
        mirror_folder(RUN)
    with closing(sqlite3.connect("mlflow.db")) as rows, rows:
        rows.execute("insert into experiments (experiment_id, name) values (0, 'Default')")
    before = Path("mlflow.db").read_bytes()
    with pytest.raises(SearchError, match=r"older MLflow .* `mlflow db upgrade`"):
        mirror_folder(RUN)
    assert Path("mlflow.db").read_bytes() == before


def test_a_new_store_that_is_cut_short_is_absent(monkeypatch):
    Path("mlflow.db").unlink()
    with monkeypatch.context() as patch, pytest.raises(SearchError, match="ZeroDivision"):
        patch.setattr("mlflow.store.db.utils._upgrade_db", lambda engine: 1 / 0)
        mirror_folder(RUN)
    assert not Path("mlflow.db").exists()
    mirror_folder(RUN)
    assert list(families()[1].values()) == [["0-Bowl", "1-Bowl"]]


def test_a_deleted_experiment_stays_deleted():
    mirror_folder(RUN)
    client, experiment = Store().open()
    client.delete_experiment(experiment)
    assert mirror_folder(RUN).endswith("Model training > tuner-2")
    assert client.get_experiment(experiment).lifecycle_stage == "deleted"
    assert not client.search_runs([experiment]) and len(families()[1]) == 1


@pytest.mark.parametrize("pick", [min, max])
def test_an_older_copy_takes_nothing_from_the_newer(pick):
    shutil.copytree(RUN, "older")
    invoke(prepare_resume(ResumeSettings(run=RUN, trials=3))).close()
    for folder in RUN, Path("older"):
        mirror_folder(folder)
    before = families()[1]
    # MLflow lists the parents by their start, and those that tie by their random ids.
    listed_first = pick(before, key=lambda parent: len(before[parent]))
    with closing(sqlite3.connect("mlflow.db")) as rows, rows:
        rows.execute(
            "update runs set start_time = start_time + 1 where run_uuid = ?", [listed_first]
        )
    for folder in RUN, Path("older"):
        mirror_folder(folder)
    assert families()[1] == before and sorted(map(len, before.values())) == [2, 3]


def test_the_experiment_may_be_named_or_numbered(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/ada/fronts")
    assert "/Users/ada/fronts" in mirror_folder(RUN)
    client, experiment = Store().open()
    assert len(families()[1]) == 1 and not client.get_experiment_by_name("tuner")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    assert Store().open()[1] == experiment


def test_a_file_store_is_used_when_it_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "files").as_uri())
    mirror_folder(RUN)
    assert list(families()[1].values()) == [["0-Bowl", "1-Bowl"]]


@pytest.mark.parametrize("name", ["my%20runs", "what?"])
def test_the_store_is_in_the_current_folder_whatever_its_name(name, monkeypatch, tmp_path):
    Path(name).mkdir()
    Path("mlflow.db").rename(f"{name}/mlflow.db")
    (RUN / "errors.txt").write_text("none")
    monkeypatch.chdir(name)
    mirror_folder(tmp_path / RUN)
    with closing(sqlite3.connect("mlflow.db")) as rows:
        assert rows.execute("select count(*) from tags where key = 'status'").fetchone() == (2,)
    assert {path.name for path in tmp_path.iterdir()} == {name, "run", "cache"}
    assert len(list(Path().rglob("errors.txt"))) == 1


def test_a_cache_that_cannot_be_written_does_not_block_it(monkeypatch):
    monkeypatch.setenv("TUNER_CACHE_DIR", str(RUN / "settings.json" / "cache"))
    mirror_folder(RUN)
    assert len(families()[1]) == 1


@pytest.mark.parametrize(("given", "expected"), [({}, "3600"), ({TIMEOUT: "7"}, "7")])
def test_uploads_get_more_time_unless_the_user_has_set_it(given, expected):
    os.environ.update(given)
    Store().allow_uploads()
    assert os.environ[TIMEOUT] == expected
