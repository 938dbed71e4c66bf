"""A run folder as frames and a plot, with its export and its resumption."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.api.child import call
from tuner.api.commands import call_with_frames, loaded
from tuner.outputs import whole
from tuner.results import stored
from tuner.results.columns import frame
from tuner.results.point import Row

if TYPE_CHECKING:
    import optuna
    import pandas as pd
    from matplotlib.figure import Figure

    from tuner.export.recommender import Recommender


def start(command: str, data: Any, *, quiet: bool = False, **settings: Any) -> Run:
    """What calling `tuner.search` or `tuner.audit` does.

    Inputs in memory are saved beside the run, which reads them again to resume or export.
    """
    beside = Path(settings["out"]).absolute().parent if settings.get("out") else Path("runs")
    settings["data"] = data
    return Run(
        Path(call_with_frames(command, settings, quiet, beside, "tuner.results.journal")["run"])
    )


def open_run(path: str | Path) -> Run:
    """Read the folder that a search or an audit left, finished or not. Needs none of its data."""
    run = Run(Path(path).expanduser())
    for line in run._stored.corrections:
        warnings.warn(line, stacklevel=2)
    return run


class Run:
    """A search as it stood when it was opened. The frames have the columns of points.csv."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._stored = stored.open_run(self.path)
        self._result = self._stored.result

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        trials, front = len(self._result.having("complete")), len(self._result.front)
        return f"<Run {self.path}: {trials} complete trials, {front} points on the front>"

    @cached_property
    def front(self) -> pd.DataFrame:
        """The feasible points that nothing beats on validation, best first."""
        return self._frame(self._result.front)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Every point of every complete trial."""
        return self._frame(self._result.rows())

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """A row for tuner's own baseline, then one for each `baseline` that was given."""
        return self._frame(self._result.baselines)

    @property
    def hypervolume(self) -> float:
        """The front's, on validation."""
        return self._result.hypervolume("val")

    @cached_property
    def study(self) -> optuna.Study:
        """A copy in memory, whose best trials are those of the front."""
        from tuner.report.study import open_study

        return open_study(self.path)

    def plot(self, path: str | Path | None = None) -> Figure:
        """The front as a matplotlib figure. `path` saves it, in the format of its suffix."""
        from tuner.report import plots

        drawn = self._result, self._stored.record["data"]["name"], self._stored.settings.k
        figure = plots.front_figure(*drawn)
        if path is not None:
            with whole(Path(path)) as part:
                figure.savefig(part, format=part.suffix[1:] or "png")
        # A notebook shows figures by itself only once pyplot has been used.
        figure._repr_png_ = partial(plots.encoded, figure, "png")  # type: ignore[attr-defined]
        return figure

    def export(
        self,
        out: str | Path,
        require: str | Sequence[str] = (),
        *,
        quiet: bool = False,
        **settings: Any,
    ) -> Recommender:
        """Save the best point that meets `require`, and load it. Keywords are `export`'s flags."""
        given = {"run": self.path, "out": out, "require": require} | settings
        return loaded(out, call("export", given, quiet, "tuner.export.recommender"), quiet)

    def resume(self, *, quiet: bool = False, **settings: Any) -> Run:
        """Finish the run, or raise its total `trials` or `time`. Returns it as it is then."""
        call("resume", {"run": self.path} | settings, quiet, "tuner.results.journal")
        return Run(self.path)

    def _frame(self, rows: Iterable[Row]) -> pd.DataFrame:
        return frame(self._result, rows)
