"""The background thread that keeps the run folder's files and MLflow current.

No trial waits for it, and nothing that goes wrong in it reaches the search.
"""

from __future__ import annotations

import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tuner import interrupts
from tuner.errors import SearchError
from tuner.outputs import RUN_FILES
from tuner.results.result import Result
from tuner.results.stored import open_run
from tuner.search.recording.folder import RunFolder, locked
from tuner.tracking.store import Store

if TYPE_CHECKING:
    from tuner.tracking.tracker import Tracker

MIRRORED = [name for name in RUN_FILES if not name.endswith((".json", ".journal", ".lock"))]
REDRAW = 15.0  # seconds between drawings of the front, at least
GATHER = 3.0  # seconds of trials that go into one update
RETRY = 5.0  # seconds before MLflow is tried again
PATIENCE = 60.0  # seconds without progress, at the end, before MLflow is left behind


def mirror_folder(path: Path) -> str:
    """Bring MLflow up to date with a run that no search has open. Returns where it is."""
    run, store = open_run(path), Store()
    result = run.result
    started = min((trial.started for trial in result.trials), default=time.time())
    files = [path / name for name in MIRRORED if (path / name).is_file()]
    with locked(path):
        try:
            from tuner.tracking.tracker import Tracker

            tracker = Tracker(*store.open(), path, run.record, started)
            list(tracker.send_trials(result))
            list(tracker.send_front(result))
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
        self._imported, self._begun = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)
        self._thread.start()

    def update(self, result: Result) -> None:
        self._result = result
        self._changed.set()
        if result.baseline:
            self._begun.set()

    def await_imports(self) -> None:
        """Two threads that import the same libraries can deadlock."""
        self._begun.set()
        self._imported.wait()

    def close(self) -> str:
        """Wait for MLflow to catch up. Returns a line that says where it is, or what went wrong."""
        self._begun.set()
        self._ending.set()
        self._changed.set()
        self._progress = time.monotonic()
        fault = "it does not answer"
        try:
            with interrupts.handled():
                while self._thread.is_alive() and time.monotonic() < self._progress + PATIENCE:
                    self._thread.join(0.2)
        except KeyboardInterrupt:
            fault = "the wait for it was interrupted"
        fault = fault if self._thread.is_alive() else self._error
        return self._store.line(self._folder.path, fault)

    def _run(self) -> None:
        self._begun.wait()  # loading MLflow takes seconds, which would delay the first trials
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
                self._imported.set()
                self._ending.wait(RETRY)
                self._changed.set()
            if last:
                return
            self._changed.wait(REDRAW)
            self._ending.wait(GATHER)

    def _catch_up(self, result: Result | None) -> None:
        files = None
        if result and result.reason:
            files = self._folder.files  # the search has written them for the last time
        elif result and (result.trials or result.running) and time.monotonic() > self._redraw:
            began = time.monotonic()
            files = self._folder.write(result)
            self._redraw = began + max(REDRAW, 30 * (time.monotonic() - began))
        from tuner.tracking.tracker import Tracker

        self._imported.set()
        folder = self._folder
        self._tracker = tracker = self._tracker or Tracker(
            *self._store.open(), folder.path, folder.record, self._started
        )
        if result is None:
            return
        for _ in tracker.send_trials(result):
            self._progress = time.monotonic()
        if files is not None:  # so that the points in MLflow are those of front.csv
            for _ in tracker.send_front(result):
                self._progress = time.monotonic()
            tracker.send_files(result, files)
        if result.reason:
            tracker.finish(result)
