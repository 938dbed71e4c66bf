"""The background thread that keeps the run folder's files and MLflow current.

No trial waits for it, and nothing that goes wrong in it reaches the search.
"""

from __future__ import annotations

import logging
import os
import re
import shlex
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from tuner.errors import SearchError

if TYPE_CHECKING:
    from tuner.search.folder import RunFolder
    from tuner.search.record import Result
    from tuner.search.tracking import Tracker

ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# MLflow's own defaults wait for minutes on a server that is down.
IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
MIRRORED = (".csv", ".png", ".pdf", ".html", ".md", ".tex", ".txt")
REDRAW = 15.0  # seconds between drawings of the front, at least
RETRY = 5.0  # seconds before MLflow is tried again
PATIENCE = 60.0  # seconds without progress, at the end, before MLflow is left behind


def without_secrets(text: str, uri: str) -> str:
    """`text` without the user name, password and query of `uri`, however they are spelt."""
    login = re.search(r"://(.*)@", uri)
    query = uri.partition("?")[2]
    secrets = [login[1], login[1].partition(":")[2]] if login else []
    secrets += [query, *re.findall(r"(?:pass|pwd|token|secret|key)\w*=([^&]+)", query, re.I)]
    spellings = {form for each in secrets if each for form in (each, unquote(each), quote(each))}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def silence_mlflow() -> None:
    """Its logs would print the address, secrets and all. Call this after importing MLflow."""
    for name in "mlflow", "alembic", "urllib3":
        logging.getLogger(name).setLevel(logging.CRITICAL)


class Store:
    """The user's MLflow store: MLFLOW_TRACKING_URI, else mlflow.db in the current folder."""

    def __init__(self) -> None:
        self._given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._given or f"sqlite:///{Path('mlflow.db').resolve()}"
        os.environ.update(IMPATIENCE | dict(os.environ) | ENVIRONMENT)

    def tracker(self, folder: Path, record: dict[str, Any], started: float) -> Tracker:
        from tuner.search.tracking import Tracker

        silence_mlflow()
        return Tracker(self.uri, folder, record, started)

    def fault(self, error: Exception) -> str:
        return without_secrets(" ".join(repr(error).split()), self.uri)[:300]

    def line(self, folder: Path, fault: str = "") -> str:
        """For the user: where the mirror is, or what went wrong."""
        if fault:
            line = (
                f"MLflow at {self.uri} is incomplete, but the run folder is whole: {fault}\n"
                f"To complete it: tuner mirror {shlex.quote(str(folder))}"
            )
        elif self._given:
            line = f"MLflow: experiment 'tuner' at {self.uri}"
        else:
            line = "MLflow: run `mlflow ui` here, then open Model training > tuner"
        return without_secrets(line, self.uri)


def mirror_folder(path: Path) -> str:
    """Bring MLflow up to date with a run that no search has open. Returns where it is."""
    from tuner.search.folder import locked
    from tuner.search.stored import open_run

    run, store = open_run(path), Store()
    result = run.result
    started = min((trial.started for trial in result.trials), default=time.time())
    files = [file for file in sorted(path.iterdir()) if file.suffix in MIRRORED]
    with locked(path):
        try:
            tracker = store.tracker(path, run.record, started)
            list(tracker.send_trials(result))
            tracker.send_files(result, files)
            tracker.finish(result)
        except Exception as error:
            raise SearchError(store.line(path, store.fault(error))) from None
    return store.line(path)


class Mirror:
    def __init__(self, folder: RunFolder, started: float) -> None:
        self._folder, self._started, self._store = folder, started, Store()
        self._tracker: Tracker | None = None
        self._result: Result | None = None
        self._changed, self._ending = threading.Event(), threading.Event()
        self._redraw = time.monotonic() + REDRAW
        self._progress = time.monotonic()
        self._error = ""
        self.imported = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)
        self._thread.start()

    def update(self, result: Result) -> None:
        self._result = result
        self._changed.set()

    def close(self) -> str:
        """Wait for MLflow to catch up. Returns a line that says where it is, or what went wrong."""
        self._ending.set()
        self._changed.set()
        self._progress = time.monotonic()
        while self._thread.is_alive() and time.monotonic() < self._progress + PATIENCE:
            self._thread.join(0.2)
        fault = "it does not answer" if self._thread.is_alive() else self._error
        return self._store.line(self._folder.path, fault)

    def _run(self) -> None:
        while True:
            last = self._ending.is_set()
            self._changed.clear()
            try:
                self._catch_up(result := self._result)
                self._error = ""
                last = last or bool(result and result.reason)
            except Exception as error:
                # A new tracker reads what MLflow has, which a call that timed out may have changed.
                self._error, self._tracker = self._store.fault(error), None
                self.imported.set()
                self._ending.wait(RETRY)
                self._changed.set()
            if last:
                return
            self._changed.wait(REDRAW)
            self._ending.wait(0.5)  # gathers quick trials into one update

    def _catch_up(self, result: Result | None) -> None:
        files = None
        if result and result.reason:
            files = self._folder.files  # the search has written them for the last time
        elif result and (result.trials or result.running) and time.monotonic() > self._redraw:
            began = time.monotonic()
            files = self._folder.write(result)
            self._redraw = began + max(REDRAW, 30 * (time.monotonic() - began))
        import_module("tuner.search.tracking")
        self.imported.set()
        folder = self._folder
        tracker = self._tracker or self._store.tracker(folder.path, folder.record, self._started)
        self._tracker = tracker
        if result is None:
            return
        for _ in tracker.send_trials(result):
            self._progress = time.monotonic()
        if files is not None:
            tracker.send_files(result, files)
        if result.reason:
            tracker.finish(result)
