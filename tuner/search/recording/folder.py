"""The run folder: the record of a search. It names nothing inside itself, so it can be moved."""

import errno
import json
import re
import threading
import time
import uuid
from contextlib import AbstractContextManager, ExitStack
from itertools import count, groupby
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tuner.data import DATASETS
from tuner.errors import InputError
from tuner.evaluation.baselines import located
from tuner.machine import versions
from tuner.outputs import write_whole
from tuner.plugins import describe_metrics, digests
from tuner.results.columns import as_csv, columns, importance_csv
from tuner.results.importance import Importance
from tuner.results.point import Row, Trial
from tuner.results.result import Result
from tuner.results.stored import FORMAT, JOURNAL, StoredRun, read_settings
from tuner.search.plan import Plan
from tuner.settings import SearchSettings


class RunFolder:
    """Locked against other drivers until `close`. `record` is the content of settings.json."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._lock, self._final = plan, threading.Lock(), False
        self._files: dict[Path, None] = {}
        self._columns: list[str] = []
        self._lines: dict[Trial, bytes] = {}
        self.importances: list[Importance] = []
        try:
            self.path = _make_folder(plan)
            with ExitStack() as stack:
                stack.enter_context(locked(self.path))
                self.record = self._save_settings()
                self._held = stack.pop_all()
        except OSError as error:
            raise InputError(
                f"Cannot write the run to {error.filename}: {error.strerror}. "
                "Name a new folder with --out."
            ) from None
        self.journal = self.path / JOURNAL

    def close(self) -> None:
        self._held.close()

    def write(self, result: Result) -> list[Path]:
        """Bring the tables and plots up to date, and list them. Any thread may call this."""
        with self._lock:
            if not self._final:
                self._write(result)
                self._final = bool(result.reason)
        return self.files

    @property
    def files(self) -> list[Path]:
        with self._lock:
            return list(self._files)

    def add(self, name: str, content: str) -> None:
        with self._lock:
            self._replace(name, content)

    def _save_settings(self) -> dict[str, Any]:
        record = _settings(self._plan)
        if self._plan.resumed:
            record = read_settings(self.path) | {key: record[key] for key in ("settings", "budget")}
        elif (self.path / "settings.json").exists():  # another search took the folder meanwhile
            raise FileExistsError(errno.EEXIST, "it holds a run", self.path)
        self._replace("settings.json", json.dumps(record, indent=2).encode())
        return record

    def _write(self, result: Result) -> None:
        rows = list(result.rows())
        names = columns(result.goal, rows)
        self._replace("points.csv", self._points_csv(names, rows))
        for name, some in ("front", result.front), ("baseline", result.baselines):
            self._replace(f"{name}.csv", as_csv(names, some).encode())
        if failed := result.having("failed"):
            reports = (f"Trial {t.number}: {t.model} {t.params}\n{t.error}" for t in failed)
            self._replace("errors.txt", "\n".join(reports).encode())
        if rows:
            from tuner.report import plots

            plan = self._plan
            self._replace("front.png", plots.front_png(result, plan.data_name, plan.settings.k))
        stored = StoredRun(self.path, self.record, result)
        self.importances = stored.importances
        self._replace("importances.csv", importance_csv(self.importances).encode())
        if result.reason:
            from tuner.report.page import write_page

            self._files[write_page(stored)] = None
        if rows and result.reason:
            drawings = list(self._plan.drawings)
            if any(row.trial.model == "vnn" for row in rows):
                from tuner.report.thesis import plot_lambda

                drawings.append(plot_lambda)
            for draw in drawings:
                self._files |= dict.fromkeys(draw(stored))

    def _points_csv(self, names: list[str], rows: list[Row]) -> bytes:
        """Only new trials are turned into text, or a long search would take seconds to end."""
        known = self._lines if names == self._columns else {}
        self._columns = names
        self._lines = {
            trial: known.get(trial) or as_csv(names, own, header=False).encode()
            for trial, own in groupby(rows, lambda row: row.trial)
        }
        return b"".join([as_csv(names, []).encode(), *self._lines.values()])

    def _replace(self, name: str, content: str | bytes) -> None:
        self._files[write_whole(self.path / name, content)] = None


def locked(path: Path) -> AbstractContextManager[object]:
    """The system's own lock, which ends with its process, however that ends."""
    try:
        return FileLock(path / "driver.lock", thread_local=False).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{path} is in use by another tuner command, and a run has one driver at a time. "
            "Wait for that command, or stop it."
        ) from None


def _make_folder(plan: Plan) -> Path:
    if out := plan.settings.out:
        out.mkdir(parents=True, exist_ok=True)
        return out
    data = re.sub(r"[^\w.]+", "-", plan.data_name).strip("-")[:40]
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{data}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            path.mkdir()
            break
        except FileExistsError:
            continue
    return path


def _inputs(settings: SearchSettings) -> dict[str, Any]:
    """The files that a run reads, as found from any folder."""
    paths = {"groups": settings.groups, "item_groups": settings.item_groups, "tail": settings.tail}
    data = Path(settings.data)
    if data.exists() or settings.data.partition(":")[0] not in ("demo", *DATASETS):
        paths["data"] = data
    found = {name: str(path.expanduser().resolve()) for name, path in paths.items() if path}
    lists = located(settings.baseline).items()
    return found | {"baseline": [f"{name}={path.resolve()}" for name, path in lists]}


def _settings(plan: Plan) -> dict[str, Any]:
    train, metrics = (
        plan.task.split.train,
        describe_metrics([*plan.task.metrics, *plan.task.reported]),
    )
    sources = {name: each["source"] for name, each in metrics.items()}
    return {
        "format": FORMAT,
        "key": uuid.uuid4().hex,  # names the run wherever it is moved
        "command": plan.command,
        "settings": plan.settings.model_dump(mode="json", exclude={"out"}) | _inputs(plan.settings),
        "data": {
            "name": plan.data_name,
            "fingerprint": plan.task.split.fingerprint,
            "notes": list(plan.data_notes),
            "users": train.shape[0],
            "items": train.shape[1],
            "train_pairs": train.nnz,
            "mask_validation": plan.task.split.mask_validation,
        },
        "groups": plan.task.group_names,
        "item_groups": plan.task.listed_item_groups,
        "models": {space.name: space.describe() for space in plan.spaces},
        "metrics": metrics,
        "rerankers": {space.name: space.describe() for space in plan.task.rerankers},
        "weighting": {"weighting": plan.task.weighting.describe()},
        "plugins": digests(
            sources | {s.name: s.source for s in (*plan.spaces, *plan.task.rerankers)}
        ),
        "baseline": plan.baseline,
        "budget": {"trials": plan.budget.trials, "seconds": plan.budget.seconds, "fair": plan.fair},
        "versions": versions(),
    }
