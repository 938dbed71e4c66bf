"""Running a search in the terminal, and what is printed when it ends."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import typer

from tuner.cli.output import complain, out, plain_table, say, show, show_json
from tuner.cli.progress import Progress
from tuner.errors import SearchError
from tuner.report.tables import figure
from tuner.report.terminal import TerminalReport
from tuner.results.budget import count, duration
from tuner.results.columns import cells, columns
from tuner.results.importance import Importance
from tuner.results.point import Row
from tuner.results.result import Result
from tuner.results.stored import open_run
from tuner.search.plan import Plan
from tuner.search.run import Finished, run
from tuner.search.study import CONVERGED


def run_and_show(plan: Plan, as_json: bool) -> None:
    """Show the plan's notes, its progress and its front, and exit with the status it deserves."""
    for line in plan.notes:
        say(line)
    with Progress(plan) as progress:
        finished = run(plan, say, progress.update)
    if plan.command == "audit" and finished.result.having("complete") and not as_json:
        _show_models(finished.folder)
    _conclude(plan, finished, as_json)


def _conclude(plan: Plan, run: Finished, as_json: bool) -> None:
    result = run.result
    statuses = Counter(trial.status for trial in result.trials)
    measured = any(trial.points for trial in result.trials)
    groups, masked = plan.task.group_names, plan.task.split.mask_validation
    report = (
        TerminalReport(result, plan.settings.k, groups, masked, out.width) if measured else None
    )
    if as_json:
        show_json(
            {
                "run": str(run.folder),
                "stopped": result.reason,
                "trials": {name: statuses[name] for name in ("complete", "failed", "stopped")},
                "objectives": result.goal.objectives,
                "constraints": [str(each) for each in result.goal.constraints],
                "confidence": result.goal.confidence,
                "hypervolume": result.hypervolume(),
                "test_hypervolume": result.hypervolume("test"),
                "reference": result.reference,
                "importances": [each._asdict() for each in run.importances],
                "baseline": _cells(result, result.baseline) if result.baseline else None,
                "baselines": [_cells(result, row) for row in result.baselines],
                "front": [_cells(result, row) for row in result.front],
                "held_on_test": list(map(report.verdicts.held, result.front)) if report else [],
                "groups": groups,
                "shows_no_gap": result.shows_no_gap,
            }
        )
    line = say if as_json else show
    tally = ", ".join(f"{number} {status}" for status, number in sorted(statuses.items()))
    if halted := sum(trial.halted for trial in result.trials):
        tally += f"; {halted} stopped early by successive halving"
    if raced := sum(bool(trial.estimates) for trial in result.trials):
        tally += f"; {raced} far behind on a sample of users, and so given no points"
    elapsed = duration(round(plan.spent))
    lead = "This run is already complete" if run.was_complete else f"Stopped after {elapsed}"
    line(f"{lead}: {result.reason}. Trials: {tally or 'none'}.")
    reached = {trial.model for trial in result.trials if trial.status != "stopped"}
    if missed := [space.name for space in plan.spaces if space.name not in reached]:
        line(f"Not reached: {', '.join(missed)}. Raise the budget, or name fewer in --models.")
    for block in report.blocks(tables=not as_json) if report else ():
        if isinstance(block, str):
            line(block)
        else:
            out.print(block, "")
    for finding in _findings(result, run.importances):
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
        more = math.ceil(3 * plan.spent / 60)
        raise SearchError(f"No trial had a result in time. To go on: {resume} --time {more}m")
    if failed:
        complain(f"{count(len(failed), 'trial')} failed: see {run.folder / 'errors.txt'}")


def _cells(result: Result, row: Row) -> dict[str, Any]:
    own = cells(row)
    return {name: own[name] for name in columns(result.goal, [row]) if name in own}


def _raised(plan: Plan, run: Finished) -> str:
    """Flags that double each budget that is spent; none if the space is used up."""
    budget, done = plan.budget, sum(trial.status != "stopped" for trial in run.result.trials)
    if done >= sum(space.size for space in plan.spaces):
        return ""
    flags, spent = [], plan.spent
    if budget.trials and done >= budget.trials:
        flags.append(f"--trials {2 * budget.trials}")
    if budget.seconds and (spent >= budget.seconds or run.result.reason == CONVERGED):
        flags.append(f"--time {math.ceil(max(2 * budget.seconds, spent) / 60)}m")
    return " ".join(flags)


def _findings(result: Result, importances: Sequence[Importance]) -> Iterator[str]:
    """The lines under the front that say how far its figures can be trusted."""
    points = [row.point for row in result.front]
    if not points:
        return
    tested = all(name in points[0].test for name in result.goal.objectives)
    part, widths = "test" if tested else "val", []
    for name in result.goal.named:
        low, high = f"low_{part}_{name}", f"high_{part}_{name}"
        if halves := [(p.bounds[high] - p.bounds[low]) / 2 for p in points if low in p.bounds]:
            widths.append(f"{name} ±{figure(median(halves))}")
    if widths:
        yield f"Typical 95% confidence interval of a point's {part} values: {', '.join(widths)}"
    on_test = f", {result.hypervolume('test'):.4g} on test" if tested else ""
    far = zip(result.goal.objectives, result.reference, strict=True)
    origin = ", ".join(f"{name} {value:.3g}" for name, value in far if value)
    origin = f", measured from {origin}" if origin else ""
    yield f"Hypervolume: {result.hypervolume():.4g} on validation{on_test}{origin}"
    ((model, _),) = Counter(row.trial.model for row in result.front).most_common(1)
    leading: dict[str, str] = {}
    for each in sorted(importances, key=lambda each: -each.share):
        if each.model == model:
            leading.setdefault(each.objective, f"{each.parameter} ({each.share:.0%})")
    if leading:
        named = (
            f"{leading[name]} for {name}" for name in result.goal.objectives if name in leading
        )
        yield f"Most important hyperparameters of {model}: {', '.join(named)}"


def _show_models(folder: Path) -> None:
    from tuner.audit.findings import Findings
    from tuner.audit.tables import summary

    titles, *rows = summary(Findings.of(open_run(folder)))
    table = plain_table(*titles)
    for row in rows:
        table.add_row(*row)
    show("\nEach model on test, at its best validation nDCG:")
    out.print(table, "")
    show(f"The audit's tables and plots: {folder / 'audit.md'}")
