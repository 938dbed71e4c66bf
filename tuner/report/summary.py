"""A report's tables as plain text, which the page and LaTeX each escape in their own way."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

from tuner.data.options import DataOptions
from tuner.report import constraints, labels
from tuner.report.selection import PointRef, ReportData
from tuner.report.tables import figure, reranking_label, span
from tuner.report.values import difference, given_systems
from tuner.results.budget import Budget, count, duration
from tuner.results.front import hypervolume
from tuner.results.point import Trial
from tuner.results.space import spell
from tuner.results.stored import StoredRun, masks_validation, spaces_of
from tuner_metrics import parse_metric

FACTS = {"lam": "λ", "edges": "Edges"}  # of a fit, which are the subject of a study of sparsity
MOST_CAUSES = 20
TRACEBACK = 4000  # characters, from its end
_SPLIT_NOTE = r"Split \((.*?)\): "
_FOLDERS = r"^(?!Split \(| )(Read )?.*/(?=[^/]*: \d)"
_HELD_OUT = {"random": " at random", "time": " by time", "global-time": " at one moment in time"}


class Cell(NamedTuple):
    text: str
    interval: str = ""


class Line(NamedTuple):
    ref: PointRef
    names: list[str]
    cells: list[Cell]


class Table(NamedTuple):
    names: list[str]  # the titles of the columns of text
    titles: list[str]  # and of the columns of numbers
    lines: list[Line]

    @property
    def has_intervals(self) -> bool:
        return any(cell.interval for line in self.lines for cell in line.cells)


class Failure(NamedTuple):
    run: str
    model: str
    cause: str
    trials: list[Trial]

    @property
    def traceback(self) -> str:
        return self.trials[0].error[-TRACEBACK:]


def front_table(report: ReportData, part: str) -> Table:
    own = FACTS | {key: key for ref in report.listed for key in ref.point.weighting}
    rows = {
        ref: [
            str(ref.trial.number),
            str(ref.point.epoch or ""),
            reranking_label(ref.point),
            *(labels.setting((ref.point.facts | ref.point.weighting).get(key, "")) for key in own),
        ]
        for ref in report.listed
    }
    return _table(report, part, ["Trial", "Epoch", "Strength", *own.values()], rows)


def group_table(report: ReportData, part: str, groups: Mapping[str, str]) -> Table:
    rows = {ref: [str(ref.trial.number), reranking_label(ref.point)] for ref in report.listed}
    return _table(report, part, ["Trial", "Strength"], rows, groups)


def difference_table(report: ReportData, part: str) -> Table:
    """Each listed point less each system that its run was given with `--baseline`."""
    lines = []
    for run, result in report.results.items():
        for system, ref in product(
            given_systems(result), (x for x in report.listed if x.run == run)
        ):
            changes = (difference(ref.row, system, part, name) for name in report.metrics)
            cells = [Cell(str(ref.trial.number)), Cell(reranking_label(ref.point))]
            cells += [Cell(figure(change, "+"), span(ends, "+")) for change, ends in changes]
            names = [run] * report.several + [system.trial.model, ref.trial.model]
            lines.append(Line(ref, names, cells))
    titles = ["Trial", "Strength", *map(report.title, report.metrics)]
    return Table(["Run"] * report.several + ["Against", "Model"], titles, lines)


def model_table(report: ReportData, part: str) -> Table:
    """Each model at its best by the first objective, beside the size of its own front."""
    goal, rows = report.goal, {}
    trials = Counter(
        (run, t.model)
        for run, r in report.results.items()
        for t in r.trials
        if t.points or t.estimates
    )
    on_front = Counter((s.run, s.trial.model) for front in report.fronts.values() for s in front)
    for key, own in report.by_model.items():
        volume = hypervolume(goal, (ref.point for ref in own), part, report.reference)
        rows[own[0]] = [f"{trials[key]:,}", f"{on_front[key]:,}", f"{volume:#.4g}"]
    titles = ["Trials", "On the front", "Hypervolume"]
    # Only the run's front is refitted, which leaves gaps in a model's own.
    kept = 1 if len(goal.objectives) == 1 else 2 if part == "refit" else 3
    return _table(report, part, titles[:kept], rows)


def _table(
    report: ReportData,
    part: str,
    titles: list[str],
    rows: Mapping[PointRef, list[str]],
    keys: Mapping[str, str] | None = None,
) -> Table:
    """Columns that say nothing, such as the epochs of closed forms, are left out."""
    measured = keys or {name: report.title(name) for name in report.metrics}
    kept = [at for at in range(len(titles)) if any(r[at] not in ("", "0") for r in rows.values())]

    def line(ref: PointRef, run: str, name: str, row: list[str]) -> Line:
        own = ref.values(part)
        cells = [Cell(row[at]) for at in kept]
        cells += [Cell(figure(own.get(key)), span(ref.interval(part, key))) for key in measured]
        return Line(ref, [run] * report.several + [name], cells)

    lines = [line(ref, ref.run, ref.trial.model, row) for ref, row in rows.items()]
    lines += [line(ref, "", name, [""] * len(titles)) for ref, name in report.baselines.items()]
    shown = [*(titles[at] for at in kept), *measured.values()]
    return Table(["Run"] * report.several + ["Model"], shown, lines)


def outcomes(report: ReportData, part: str) -> dict[str, dict[str, str]]:
    """Each run's headline figures."""
    found = {}
    for run, result in report.results.items():
        spent = max((each.spent for each in result.history), default=0.0)
        found[run] = {
            "Trials completed": f"{len(result.having('complete')):,}",
            "Search time": duration(round(spent, 1)),
            "Points on the front": f"{len(result.front):,}",
        }
        for name in report.goal.objectives if result.front else ():
            title = report.title(name)
            label = f"Best {title}" if part == "val" else f"{title} of validation's best"
            found[run][label] = figure(report.best(run, name).values(part).get(name))
        compared = report.several and run in report.progress and part != "refit"
        if compared and len(report.goal.objectives) > 1:
            points = (ref.point for ref in report.fronts[run])
            volume = hypervolume(report.goal, points, part, report.reference)
            found[run]["Hypervolume"] = f"{volume:#.4g}"
    return found


def influence(stored: StoredRun) -> dict[str, dict[str, dict[str, float]]]:
    """Shares by model, hyperparameter and objective; the weightiest hyperparameter first."""
    shares: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for each in stored.importances:
        shares[each.model][each.parameter][each.objective] = each.share
    return {
        model: dict(sorted(rows.items(), key=lambda row: -sum(row[1].values())))
        for model, rows in shares.items()
    }


def failures(report: ReportData) -> list[Failure]:
    """Failed trials by model and the last line of their error, the commonest first."""
    causes = defaultdict(list)
    for run, result in report.results.items():
        for trial in sorted(result.having("failed"), key=lambda trial: trial.number):
            cause = trial.error.strip().rpartition("\n")[2][:300]
            causes[run, trial.model, cause].append(trial)
    found = [Failure(*key, trials) for key, trials in causes.items()]
    return sorted(found, key=lambda failure: -len(failure.trials))[:MOST_CAUSES]


def protocol(stored: StoredRun) -> dict[str, str]:
    """What all runs of a comparison have in common."""
    data, settings = stored.record["data"], stored.record["settings"]
    audit = settings["protocol"] == "audit"
    quartiles = "quartiles of " + ("the sum of train ratings" if audit else "train activity")
    masked = masks_validation(stored.record)
    fields = DataOptions.model_fields
    chosen = [
        f"--{name.replace('_', '-')} {settings[name]}"
        for name, field in fields.items()
        if name not in ("data", "seed", "split", "split_by", "rules", "mask_validation")
        and settings.get(name, field.default) != field.default
    ]
    asked = settings["split"] + _HELD_OUT.get(settings.get("split_by"), "")
    said = (match[1] for note in data.get("notes", ()) if (match := re.match(_SPLIT_NOTE, note)))
    return {
        "Data": data["name"],
        "Train part": f"{count(data['users'], 'user')}, {count(data['items'], 'item')}, "
        + count(data["train_pairs"], "interaction"),
        "Split": next(said, f"{asked}, unless the data came split"),
        "Read with": " ".join(chosen) or "the default options",
        "Seed": str(settings["seed"]),
        "Fingerprint": data["fingerprint"],
        "Lists": f"the top {settings['k']} of the whole catalogue",
        "Protocol": f"{settings['protocol']}: validation items are "
        f"{'not ' * (not masked)}masked at test time",
        "User groups": _file(settings["groups"]) or quartiles,
        "Long tail": _file(settings["tail"]) or "all but the popular items that cover 80% of train",
    }


def reading(stored: StoredRun) -> list[str]:
    """The notes on the data, without its folders or any of its rows, since a page gets shared."""
    notes = stored.record["data"].get("notes", ())
    return [re.sub(_FOLDERS, r"\1", note) for note in notes if "First row" not in note]


def glossary(report: ReportData) -> dict[str, str]:
    return {report.title(name): parse_metric(name).metric.summary for name in report.metrics}


def search(stored: StoredRun) -> dict[str, str]:
    result, record = stored.result, stored.record
    statuses = Counter(trial.status for trial in result.trials)
    return {
        "Objectives": ", ".join(result.goal.objectives),
        "Constraints": constraints.all_spelt(result.goal, record["settings"]["k"]) or "none",
        "Models": ", ".join(record["models"]),
        "Sampler": record["settings"]["sampler"],
        "Budget": str(Budget(record["budget"]["trials"], record["budget"]["seconds"])),
        "Trials": ", ".join(f"{n:,} {status}" for status, n in sorted(statuses.items())) or "none",
        "Versions": ", ".join(f"{name} {number}" for name, number in record["versions"].items()),
    }


def unmeasured(runs: Iterable[StoredRun]) -> list[str]:
    """Models that were to be searched and have no point, since time ran out or they failed."""
    missing = {
        name: None
        for run in runs
        for name in run.record["models"]
        if not any(trial.model == name and trial.points for trial in run.result.trials)
    }
    return list(missing)


def ranges(stored: StoredRun) -> dict[str, str]:
    """What was searched and fixed for each model, as `--set` reads it."""
    return {
        space.name: "  ".join(
            [f"{key}={spell(domain)}" for key, domain in space.searched.items()]
            + [f"{key}={value}" for key, value in space.fixed.items()]
        )
        or "no hyperparameters"
        for space in [*spaces_of(stored.record), *spaces_of(stored.record, "rerankers")[1:]]
    }


def _file(path: str | None) -> str:
    return f"from {PurePath(path).name}" if path else ""
