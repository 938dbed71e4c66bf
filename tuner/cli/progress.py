"""A search's progress: a live line on a terminal, else a line now and then."""

from typing import Self

from rich import progress

from tuner.cli.output import complain, err, say
from tuner.report.tables import figure
from tuner.results.budget import count, duration
from tuner.results.result import Result
from tuner.search.plan import Plan

LOG_EVERY = 10.0  # seconds, where there is no terminal


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._goal = plan, plan.goal
        self._seen, self._logged = 0, 0.0
        self._failing: set[str] = set()
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.BarColumn(12),
            progress.TextColumn("{task.description}", markup=False),
            console=err,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._line = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if err.is_terminal:
            self._bar.stop()

    def update(self, result: Result) -> None:
        if result.goal.constraints != self._goal.constraints:
            self._goal = result.goal
            floor = result.goal.constraints[-1]
            say(f"Constraint: {floor}, the baseline's, as nothing else asks for accuracy")
        for trial in result.trials[self._seen :]:
            if trial.error and trial.model not in self._failing:
                self._failing.add(trial.model)
                cause = trial.error.strip().splitlines()[-1]
                complain(f"Trial {trial.number} ({trial.model}) failed: {cause}")
        self._seen = len(result.trials)
        if not (result.trials or result.running) or result.reason:
            return
        text = f"{count(len(result.trials), 'trial')}, {len(result.front)} on the front"
        if result.front:
            first = result.goal.objectives[0]
            text += f", best {first} {figure(result.front[0].point.val[first])}"
        budget, elapsed = self._plan.budget, self._plan.spent
        trials = budget.trials or sum(space.size for space in self._plan.spaces)
        done = max(len(result.trials) / trials, elapsed / budget.seconds if budget.seconds else 0)
        self._bar.update(self._line, description=text, total=1, completed=min(done, 0.99))
        if not err.is_terminal and elapsed > self._logged + LOG_EVERY:
            self._logged = elapsed
            say(f"{duration(round(elapsed))}: {text}")
