"""The run folder: the record of a search. It names nothing inside itself, so it can be moved."""

import json
import platform
import re
import threading
import time
from importlib.metadata import version
from itertools import count
from pathlib import Path

from tuner.errors import InputError
from tuner.report import tables
from tuner.search.plan import Plan
from tuner.search.record import Result

FORMAT = 1
LIBRARIES = ("pareto-tuner", "torch", "numba", "numpy", "scipy", "ray", "optuna", "mlflow")


class RunFolder:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._lock, self._final = plan, threading.Lock(), False
        self._files: dict[Path, None] = {}
        try:
            self.path = _new_folder(plan)
            # Exclusive, so that of two searches given one folder, the second is refused.
            with (self.path / "settings.json").open("x", encoding="utf-8") as file:
                json.dump(_settings(plan), file, indent=2, ensure_ascii=False)
        except OSError as error:
            raise InputError(
                f"Cannot write the run to {error.filename}: {error.strerror}. "
                "Name a new folder with --out."
            ) from None
        self.journal = self.path / "study.journal"

    def write(self, result: Result) -> list[Path]:
        """Bring the tables and plots up to date, and list them. Any thread may call this."""
        with self._lock:
            if not self._final:
                self._write(result)
                self._final = bool(result.reason)
            return list(self._files)

    def _write(self, result: Result) -> None:
        rows = list(result.rows())
        columns = tables.columns(result.goal, rows)
        baseline = [result.baseline] if result.baseline else []
        for name, some in ("points", rows), ("front", result.front), ("baseline", baseline):
            self._replace(f"{name}.csv", tables.as_csv(columns, some).encode())
        if failed := result.having("failed"):
            reports = (f"Trial {t.number}: {t.model} {t.params}\n{t.error}" for t in failed)
            self._replace("errors.txt", "\n".join(reports).encode())
        if rows:
            from tuner.report import plots

            plan = self._plan
            self._replace("front.png", plots.front_png(result, plan.data_name, plan.settings.k))
        if rows and result.reason:
            drawings = list(self._plan.drawings)
            if any(row.trial.model == "vnn" for row in rows):
                from tuner.report.thesis import plot_lambda

                drawings.append(plot_lambda)
            for draw in drawings:
                self._files |= dict.fromkeys(draw(self.path))

    def _replace(self, name: str, content: bytes) -> None:
        part = self.path / f"{name}.part"
        part.write_bytes(content)
        self._files[part.replace(self.path / name)] = None


def _new_folder(plan: Plan) -> Path:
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


def _settings(plan: Plan) -> dict[str, object]:
    train = plan.task.split.train
    return {
        "format": FORMAT,
        "settings": plan.settings.model_dump(mode="json", exclude={"out"}),
        "data": {
            "name": plan.data_name,
            "fingerprint": plan.task.split.fingerprint,
            "users": train.shape[0],
            "items": train.shape[1],
            "train_pairs": train.nnz,
        },
        "models": {space.name: space.describe() for space in plan.spaces},
        "baseline": plan.baseline,
        "budget": {"trials": plan.budget.trials, "seconds": plan.budget.seconds, "fair": plan.fair},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    }
