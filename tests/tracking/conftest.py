import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.search.driving import invoke, plan_for, toys
from tuner.tracking.store import Store


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        own = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        patch.setattr(os, "environ", own | {"MLFLOW_TRACKING_URI": f"sqlite:///{path}"})
        patch.chdir(path.parent)
        Store().open()
    with closing(sqlite3.connect(path)) as rows, rows:
        rows.execute("update experiments set name = 'other' where name = 'tuner'")
    return path


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, empty_store):
    own = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    monkeypatch.setattr(os, "environ", own)
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_store, "mlflow.db")
    invoke(plan_for(models=toys("Bowl"), trials=2, out="run")).close()
