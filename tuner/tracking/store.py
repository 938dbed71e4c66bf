"""The user's MLflow store: where it is, how it is opened without harm, and what is said of it."""

from __future__ import annotations

import logging
import os
import re
import shlex
import shutil
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from tuner import machine
from tuner.errors import SearchError
from tuner.outputs import whole, write_whole

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "tuner"
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # with any password in it
}
TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
DEFAULTS = {
    # MLflow's own wait for minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    TIMEOUT: "20",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # it is used only if the address names one
}
UPLOAD_TIMEOUT = "3600"


def without_secrets(text: str, uri: str) -> str:
    """`text` without the user name, password and query of `uri`, however they are spelt."""
    login = re.search(r"://(.*)@", uri) if not uri.startswith(("sqlite:", "file:")) else None
    query = uri.partition("?")[2]
    secrets = [login[1], login[1].partition(":")[2]] if login else []
    secrets += [query, *re.findall(r"(?:pass|pwd|token|secret|key)\w*=([^&]+)", query, re.I)]
    spellings = {form for each in secrets if each for form in (each, unquote(each), quote(each))}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


class Store:
    """MLFLOW_TRACKING_URI, else mlflow.db in the current folder."""

    def __init__(self) -> None:
        self._given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._given or f"sqlite:///{quote(str(Path('mlflow.db').resolve()))}"
        self._is_database = bool(re.match(r"(sqlite|postgresql|mysql|mssql)\b.*://", self.uri))
        self.experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        self._timeout = os.environ.get(TIMEOUT, DEFAULTS[TIMEOUT])
        os.environ.update(DEFAULTS | dict(os.environ) | ENVIRONMENT)

    def open(self) -> tuple[MlflowClient, str]:
        """A client, and the id of the experiment to log to."""
        from mlflow import MlflowClient

        for name in "mlflow", "alembic", "urllib3":  # their logs hold the address, secrets and all
            logging.getLogger(name).setLevel(logging.CRITICAL)
        with ExitStack() as stack:
            # Two searches that create a new store at once would both fail, and try again.
            with suppress(OSError):
                machine.cache_folder().mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(machine.cache_folder() / "mlflow.lock"))
            if self._is_database:
                _prepare_database(self.uri)
            client = MlflowClient(self.uri)
            return client, self._find_experiment(client)

    def allow_uploads(self) -> None:
        """Once the store has answered, give it the time that a large model takes."""
        if self._timeout == DEFAULTS[TIMEOUT]:
            os.environ[TIMEOUT] = UPLOAD_TIMEOUT

    def fault(self, error: Exception) -> str:
        text = str(error) if isinstance(error, SearchError) else repr(error)
        return without_secrets(" ".join(text.split()), self.uri)[:500]

    def line(self, folder: Path, fault: str = "") -> str:
        """For the user: where the mirror is, or what went wrong."""
        if fault:
            line = (
                f"MLflow at {self.uri} is incomplete, but the run folder is whole: {fault}\n"
                f"Once that is mended, to complete it: tuner mirror {shlex.quote(str(folder))}"
            )
        elif self._given:
            line = f"MLflow: experiment {self.experiment!r} at {self.uri}"
        else:
            line = f"MLflow: run `mlflow ui` here, then open Model training > {self.experiment}"
        return without_secrets(line, self.uri)

    def _find_experiment(self, client: MlflowClient) -> str:
        """A deleted experiment keeps its name taken, and restoring it would bring back its runs."""
        asked = os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if not asked and (number := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            asked = client.get_experiment(number).name
        first = asked or EXPERIMENT
        for attempt in count(1):
            self.experiment = first if attempt == 1 else f"{first}-{attempt}"
            found = client.get_experiment_by_name(self.experiment)
            if found is None or found.lifecycle_stage == "active":
                break
        if found:
            return found.experiment_id
        # As a plain path, MLflow would read a %20 in the folder's name as a space.
        files = Path("mlruns", EXPERIMENT).resolve().as_uri() if self._is_database else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(self.experiment, files, kind)


def _create_database(path: Path) -> None:
    """MLflow's migrations take over a second, so an empty store is cached."""
    from mlflow.store.db import utils

    empty = machine.cache_folder() / f"mlflow-{machine.versions('mlflow')['mlflow']}-empty.db"
    if empty.is_file():
        shutil.copyfile(empty, path)
        return
    engine = utils.create_sqlalchemy_engine(f"sqlite:///{quote(str(path))}")
    try:
        utils._initialize_tables(engine)
    finally:
        engine.dispose()
    with suppress(OSError):
        write_whole(empty, path.read_bytes())


def _prepare_database(uri: str) -> None:
    """MLflow would migrate an older store in place, and leave a new one half made if cut short."""
    import sqlalchemy
    from mlflow.store.db import utils

    url = sqlalchemy.make_url(uri)
    file = url.database if url.get_backend_name() == "sqlite" and not url.query else None
    if file and file != ":memory:" and not (Path(file).exists() and Path(file).stat().st_size):
        with whole(Path(file)) as part:
            _create_database(part)
        return
    engine = utils.create_sqlalchemy_engine(uri)
    try:
        if not utils._has_mlflow_tables(engine) or utils._all_tables_exist(engine):
            return
        with engine.connect() as connection:
            used = sqlalchemy.inspect(connection).has_table("experiments") and connection.scalar(
                sqlalchemy.text("select count(*) from experiments")
            )
    finally:
        engine.dispose()
    if not used:
        raise SearchError("its creation was cut short, and it holds nothing. Delete it.")
    raise SearchError(
        "an older MLflow made this store, and it is left as it is, since upgrading it would lock "
        "that version out. Name another store in MLFLOW_TRACKING_URI, or back this one up and run "
        "`mlflow db upgrade` on it."
    )
