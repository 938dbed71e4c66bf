from __future__ import annotations

import math
import shlex
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import typer

from tuner.cli.output import complain, out, say, show, show_json
from tuner.errors import SearchError
from tuner.search.budget import count, duration
from tuner.search.plan import Plan, prepare
from tuner.settings import SearchSettings

if TYPE_CHECKING:
    from tuner.search.record import Result, Row
    from tuner.search.run import Run


def search(settings: SearchSettings, as_json: bool) -> None:
    """Search models and hyperparameters for the Pareto front of 1 to 4 objectives."""
    plan = prepare(settings)
    conclude(plan, watch(plan), as_json)


def watch(plan: Plan) -> Run:
    """Run a plan, showing its notes and its progress."""
    for line in plan.notes:
        say(line)

    from tuner.cli.progress import Progress
    from tuner.search.run import run

    with Progress(plan) as progress:
        return run(plan, say, progress.update)


def conclude(plan: Plan, run: Run, as_json: bool) -> None:
    """Show the front, and exit with the status that the run deserves."""
    from tuner.cli.findings import findings
    from tuner.report import tables

    result = run.result
    statuses = Counter(trial.status for trial in result.trials)
    measured = any(trial.points for trial in result.trials)
    if as_json:
        show_json(
            {
                "run": str(run.folder),
                "stopped": result.reason,
                "trials": {name: statuses[name] for name in ("complete", "failed", "stopped")},
                "objectives": result.goal.objectives,
                "constraints": [str(each) for each in result.goal.constraints],
                "hypervolume": result.hypervolume(),
                "test_hypervolume": result.hypervolume("test"),
                "reference": result.reference,
                "importances": [each._asdict() for each in run.importances],
                "baseline": _cells(result, result.baseline) if result.baseline else None,
                "front": [_cells(result, row) for row in result.front],
            }
        )
    line = say if as_json else show
    tally = ", ".join(f"{number} {status}" for status, number in sorted(statuses.items()))
    if halted := sum(trial.halted for trial in result.trials):
        tally += f"; halving ended {halted} early"
    elapsed = duration(round(time.time() - plan.started))
    lead = "This run is already complete" if run.was_complete else f"Stopped after {elapsed}"
    line(f"{lead}: {result.reason}. Trials: {tally or 'none'}.")
    reached = {trial.model for trial in result.trials if trial.status != "stopped"}
    if missed := [space.name for space in plan.spaces if space.name not in reached]:
        line(f"Not reached: {', '.join(missed)}. Raise the budget, or name fewer in --models.")
    if result.front:
        size = len(result.front)
        listed = len(tables.thinned(result, tables.SHOWN))
        some = f", of which {listed} are shown" if size > listed and not as_json else ""
        line(f"\nThe front, chosen on validation, has {count(size, 'point')}{some}.")
    elif measured:
        wanted = " and ".join(map(str, result.goal.constraints))
        line(f"\nNo point meets {wanted}, so the front is empty. The nearest:")
    if measured and not as_json:
        out.print(tables.front_table(result), "")
        if result.goal.compares_groups:
            line("By user group. A UMAD under its noise floor cannot be told from chance.")
            out.print(tables.group_table(result), "")
    for finding in findings(result, run.importances):
        line(finding)
    line(f"Run folder: {run.folder}")
    line(run.mlflow)
    failed = result.having("failed")
    resume = f"tuner resume {shlex.quote(str(run.folder))}"
    if run.was_complete and (flags := _raised(plan, run)):
        line(f"To go on, raise the total budget: {resume} {flags}")
    if run.interrupted:
        line(f"To go on: {resume}")
        raise typer.Exit(130)
    if failed and not statuses["complete"]:
        first = min(failed, key=lambda trial: trial.number)
        raise SearchError(f"Every trial failed. The first, {first.model}:\n{first.error.rstrip()}")
    if not measured:
        more = math.ceil(3 * (time.time() - plan.started) / 60)
        raise SearchError(f"No trial had a result in time. To go on: {resume} --time {more}m")
    if failed:
        complain(f"{count(len(failed), 'trial')} failed: see {run.folder / 'errors.txt'}")


def _cells(result: Result, row: Row) -> dict[str, Any]:
    from tuner.report import tables

    cells = tables.cells(row)
    return {name: cells[name] for name in tables.columns(result.goal, [row]) if name in cells}


def _raised(plan: Plan, run: Run) -> str:
    """Flags that double each budget that is spent; none if the space is used up."""
    budget, done = plan.budget, sum(trial.status != "stopped" for trial in run.result.trials)
    if done >= sum(space.size for space in plan.spaces):
        return ""
    flags, spent = [], time.time() - plan.started
    if budget.trials and done >= budget.trials:
        flags.append(f"--trials {2 * budget.trials}")
    if budget.seconds and spent >= budget.seconds:
        flags.append(f"--time {math.ceil(max(2 * budget.seconds, spent) / 60)}m")
    return " ".join(flags)
