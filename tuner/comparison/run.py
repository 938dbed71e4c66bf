"""From run folders to a comparison: choose on validation, train on the workers, test."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tuner import interrupts
from tuner.comparison import tables
from tuner.comparison.statistics import Entry, summarise
from tuner.errors import InputError, SearchError, suggest
from tuner.evaluation.single import input_files
from tuner.export.choice import best_first
from tuner.outputs import check_output, write_whole
from tuner.report.redraw import open_comparable
from tuner.results.budget import count
from tuner.results.point import Row
from tuner.results.space import BLEND, Space
from tuner.results.stored import StoredRun, spaces_of
from tuner.search import run
from tuner.search.plan import Plan
from tuner.search.resume import plan_of, settings_of
from tuner.search.retrain import Request, Retraining, Say
from tuner.settings import CompareSettings
from tuner_models import MODELS


class _Chosen(NamedTuple):
    space: Space
    row: Row


def compare(asked: CompareSettings, say: Say = lambda line: None) -> dict[str, Any]:
    """The name that all are tested against, and a row for each model and metric."""
    runs = open_comparable(asked.run)
    plan, chosen = _plan(runs, asked), dict(_chosen(runs, say))
    names = [*chosen, *plan.task.baselines]
    if asked.against and asked.against not in names:
        raise InputError(
            f"--against {asked.against} is not compared. "
            f"{suggest(asked.against, dict.fromkeys(names))}"
        )
    for flag, path in ("--latex", asked.latex), ("--per-user", asked.per_user):
        if path:
            check_output(flag, path, input_files(plan.settings))

    entries = _trained(plan, chosen, asked.seeds, say) | dict(_systems(plan))
    if (against := asked.against or names[0]) not in entries:
        raise SearchError(f"{against} could not be trained again. Name another with --against.")
    metrics = list(dict.fromkeys(chain(plan.task.metrics, asked.metrics)))
    rows = summarise(list(entries.values()), entries[against], metrics, asked.level)
    found = {"against": against, "level": asked.level, "k": plan.settings.k, "rows": rows}
    if asked.latex:
        write_whole(asked.latex, tables.latex(found, plan.data_name))
    if asked.per_user:
        split = plan.task.split
        users = split.users[np.diff(plan.task.relevant("test").indptr) > 0]
        write_whole(asked.per_user, tables.per_user(entries.values(), users, metrics))
    return found


def _plan(runs: Mapping[str, StoredRun], asked: CompareSettings) -> Plan:
    """The first run's, with the re-rankers of all."""
    moved = asked.moved
    first, *_ = records = [stored.record for stored in runs.values()]
    settings, *_ = [settings_of(each, moved | {"metrics": asked.metrics}) for each in records]
    rerankers = {name: each for record in records for name, each in record["rerankers"].items()}
    plan = plan_of(first | {"rerankers": rerankers}, settings)
    found = plan.task.digests | {"fingerprint": plan.task.split.fingerprint}
    if changed := [name for name, digest in found.items() if digest != first["data"][name]]:
        flag = changed[-1].replace("fingerprint", "data").replace("_", "-")
        raise InputError(f"The content of --{flag} is not what was searched. Give the original.")
    named = chain.from_iterable(stored.result.goal.metrics for stored in runs.values())
    return replace(plan, task=replace(plan.task, metrics=tuple(dict.fromkeys(named))))


def _chosen(runs: Mapping[str, StoredRun], say: Say) -> Iterator[tuple[str, _Chosen]]:
    """As `export` would choose within each model, best first; then tuner's own baselines."""
    first, found = next(iter(runs.values())).result, {}
    for run_name, stored in runs.items():
        goal, rows = stored.result.goal, list(stored.result.rows())
        blends = [Space.named(BLEND)] * any(row.trial.model == BLEND for row in rows)
        for space in spaces_of(stored.record) + blends:
            name = f"{run_name}/{space.name}" if len(runs) > 1 else space.name
            own = [x for x in rows if x.trial.model == space.name and not goal.violation(x.point)]
            if own:
                row = best_first(goal, own)[0]
                found[id(row.point)] = name, _Chosen(space, row)
            else:
                say(f"Left out: {name}, which has no feasible point")
    if not (found and first.baseline):
        raise InputError("No model has a feasible point to compare. Go on with `tuner resume`.")
    ranked = best_first(first.goal, [each.row for _, each in found.values()])
    yield from (found[id(row.point)] for row in ranked)
    for row in first.baselines:
        if (name := row.trial.model) in MODELS and name not in dict(found.values()):
            yield name, _Chosen(Space.of(name), row)


def _trained(plan: Plan, chosen: Mapping[str, _Chosen], seeds: int, say: Say) -> dict[str, Entry]:
    """A built-in closed form is fitted once. Others get new seeds, as a search favours luck."""
    names, requests = list[str](), list[Request]()
    for name, (space, (trial, point)) in chosen.items():
        first, varies = plan.settings.seed, space.trained or not space.model.is_built_in()
        for seed in range(first + 1, first + 1 + seeds) if varies else [first]:
            names.append(name)
            requests.append(Request(space, trial, (point,), seed, per_user=True))
    if plan.refit_task and plan.task.split.times is not None:  # as the points would be served
        plan = replace(plan, task=replace(plan.refit_task(), metrics=plan.task.metrics))
    jobs = Retraining(plan, requests)
    say(f"Comparing {count(len(chosen), 'model')} on test: {count(len(requests), 'training')}")
    with interrupts.handled(defer=True):
        run.import_workers(plan)
        run.run_on_workers(jobs, say)
        if jobs.interrupted:
            raise KeyboardInterrupt
    name_of, entries = dict(zip(map(id, requests), names, strict=True)), dict[str, Entry]()
    for request, outcome in jobs.succeeded(say):
        row = chosen[name := name_of[id(request)]].row
        entry = entries.setdefault(
            name, Entry(name, {"trial": row.trial.number, "point": row.place})
        )
        entry.values.append(outcome.points[0].test)
        entry.per_user.append(outcome.per_user[0])
    return entries


def _systems(plan: Plan) -> Iterator[tuple[str, Entry]]:
    for name, recs in plan.task.baselines.items():
        from tuner.evaluation.evaluator import Evaluator
        from tuner.evaluation.trial import system_point

        evaluator, tested = Evaluator.of(plan.task, "cpu"), {"test": recs["test"]}
        users = evaluator.per_user(next(evaluator.given(tested))[1], "test")
        yield name, Entry(name, {}, [system_point(plan.task, tested).test], [users])
