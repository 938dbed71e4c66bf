"""The background thread that keeps the run folder's files and MLflow current.

No trial waits for it, and nothing that goes wrong in it reaches the search.
"""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

if TYPE_CHECKING:
    from tuner.search.folder import RunFolder
    from tuner.search.plan import Plan
    from tuner.search.record import Result
    from tuner.search.tracking import Tracker

ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# MLflow's own defaults wait for minutes on a server that is down.
IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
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


class Mirror:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan, self._folder = plan, folder
        self._given = os.environ.get("MLFLOW_TRACKING_URI")
        self._uri = self._given or f"sqlite:///{Path('mlflow.db').resolve()}"
        self._tracker: Tracker | None = None
        self._result: Result | None = None
        self._changed, self._ending = threading.Event(), threading.Event()
        self._redraw = time.monotonic() + REDRAW
        self._progress = time.monotonic()
        self._error = ""
        self.imported = threading.Event()
        os.environ.update(IMPATIENCE | dict(os.environ) | ENVIRONMENT)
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
        if error := "it does not answer" if self._thread.is_alive() else self._error:
            line = f"MLflow at {self._uri} is incomplete, but the run folder is whole: {error}"
        elif self._given:
            line = f"MLflow: experiment 'tuner' at {self._uri}"
        else:
            line = "MLflow: run `mlflow ui` here, then open Model training > tuner"
        return without_secrets(line, self._uri)

    def _run(self) -> None:
        while True:
            last = self._ending.is_set()
            self._changed.clear()
            try:
                self._catch_up(result := self._result)
                self._error = ""
                last = last or bool(result and result.reason)
            except Exception as error:
                self._error = without_secrets(" ".join(repr(error).split()), self._uri)[:300]
                self.imported.set()
                self._ending.wait(RETRY)
                self._changed.set()
            if last:
                return
            self._changed.wait(REDRAW)
            self._ending.wait(0.5)  # gathers quick trials into one update

    def _catch_up(self, result: Result | None) -> None:
        files = None
        if result and (result.reason or (result.trials and time.monotonic() > self._redraw)):
            began = time.monotonic()
            files = self._folder.write(result)
            self._redraw = began + max(REDRAW, 30 * (time.monotonic() - began))
        tracker = self._tracker = self._tracker or self._connect()
        if result is None:
            return
        for _ in tracker.send_trials(result):
            self._progress = time.monotonic()
        if files is not None:
            tracker.send_files(result, files)
        if result.reason:
            tracker.finish(result)

    def _connect(self) -> Tracker:
        from tuner.search.tracking import Tracker

        self.imported.set()
        for name in "mlflow", "alembic", "urllib3":  # they would print the address, secrets and all
            logging.getLogger(name).setLevel(logging.CRITICAL)
        return Tracker(self._uri, self._plan, self._folder.path, self._folder.key)
