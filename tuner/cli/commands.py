"""What each command does and prints. Each imports its own parts, so that the others start fast."""

import shlex
from dataclasses import replace
from typing import Any

from tuner.audit.options import AuditSettings
from tuner.cli.output import complain, say, show, show_json, show_metrics
from tuner.export.lists import write_lists
from tuner.export.options import ExportSettings, RecommendSettings
from tuner.results.goal import Constraint
from tuner.settings import (
    DataSettings,
    EvaluateSettings,
    FitSettings,
    ReportSettings,
    ResumeSettings,
    RunSettings,
    SearchSettings,
)

_PREPARING = {
    *("split", "split_by", "split_seed", "resplit", "out"),
    *("min_rating", "k_core", "user_core", "item_core"),
}


def search(settings: SearchSettings, as_json: bool) -> None:
    """Search models and hyperparameters for the Pareto front of 1 to 4 objectives."""
    from tuner.search.plan import prepare

    _run(prepare(settings), as_json)


def resume(settings: ResumeSettings, as_json: bool) -> None:
    """Continue a stopped or crashed search or audit, or raise its total budget."""
    from tuner.audit.plan import as_audit
    from tuner.search.resume import prepare_resume

    plan = prepare_resume(settings)
    _run(as_audit(plan) if plan.command == "audit" else plan, as_json)


def audit(settings: AuditSettings, as_json: bool) -> None:
    """Compare eight graph and four classic models on accuracy, item exposure and user fairness."""
    from tuner.audit.plan import prepare_audit

    plan = prepare_audit(settings)
    if not (plan.budget.trials or plan.budget.seconds):
        from tuner.audit.estimate import estimate

        say("\n".join(plan.notes))
        plan = replace(plan, notes=[estimate(plan)])
    _run(plan, as_json)


def _run(plan: Any, as_json: bool) -> None:
    from tuner.cli.conclusion import run_and_show

    run_and_show(plan, as_json)


def mirror(settings: RunSettings, as_json: bool) -> None:
    """Copy a run folder into MLflow, or complete its copy there."""
    from tuner.search.recording.mirror import mirror_folder

    line = mirror_folder(settings.run)
    if as_json:
        show_json({"run": str(settings.run), "mlflow": line})
    else:
        show(line)


def fit(settings: FitSettings, as_json: bool) -> None:
    """Train and evaluate one configuration, with no Ray and no MLflow."""
    from tuner.evaluation import single

    name, model, device, point = single.fit(settings, say)
    params = model.model_dump(mode="json") | point.facts
    parts = {"val": point.val, "test": point.test}
    if as_json:
        used = {"epoch": point.epoch, "strength": point.strength, "device": device}
        show_json({"model": name, "params": params, **used, **parts})
        return
    chosen = ", ".join(f"{key}={value}" for key, value in params.items())
    show(f"{name}({chosen}) on {device}" + (f", at epoch {point.epoch}" if point.epoch else ""))
    show_metrics({part: values for part, values in parts.items() if values})
    if settings.recs:
        show(f"Lists: {settings.recs}")


def evaluate(settings: EvaluateSettings, as_json: bool) -> None:
    """Score any system's lists against a split."""
    from tuner.evaluation import single

    (show_json if as_json else show_metrics)({settings.part: single.evaluate(settings, say)})


def data(settings: DataSettings, as_json: bool) -> None:
    """Show how a data set is read, and what filters leave of it. --out writes its split."""
    from tuner.data import write_split
    from tuner.data.loading import describe, describe_and_load

    prepared = []
    if settings.model_dump(include=_PREPARING, exclude_defaults=True):
        facts, loaded = describe_and_load(settings)
        prepared = [line for line in loaded.notes if line not in facts["notes"]]
        if settings.out:
            write_split(loaded.split, settings.out)
            prepared.append(f"Wrote the split to {settings.out}")
            if loaded.split.mask_validation and loaded.split.val.nnz:
                prepared.append("For the same test figures from there, add --mask-validation.")
    else:
        facts = describe(settings)
    if as_json:
        show_json(facts)
    else:
        for line in facts["notes"]:
            show(line)
    for line in prepared:
        say(line)


def report(settings: ReportSettings, as_json: bool) -> None:
    """Redraw one run, or compare several: a page to share, and plots and tables for papers."""
    from tuner.audit.plan import draw
    from tuner.report import redraw

    page, *others = redraw.report(settings, say, {"audit": draw})
    if as_json:
        show_json({"page": page, "files": others})
        return
    show(f"Report: {page}")
    if papers := [path for path in others if path.parent == page.parent / "paper"]:
        names = ", ".join(path.name for path in papers if path.suffix != ".png")
        show(f"For papers, in {papers[0].parent}: {names}, and each plot as PNG")


def export(settings: ExportSettings, as_json: bool) -> None:
    """Save a run's best point that meets the conditions, as a model that serves lists."""
    from tuner.export import build

    about = build.export(settings, say)
    line = say if as_json else show
    conditions = [Constraint.parse(each).metric for each in about["conditions"]]
    names = [name for name in [*about["objectives"], *conditions] if name in about["val"]]
    if not as_json:
        parts = {"recorded val": "val", "recorded test": "test", "as served": "served"}
        show_metrics(
            {
                title: {name: about[part][name] for name in names if name in about[part]}
                for title, part in parts.items()
                if about[part]
            }
        )
    if about["reproduced"]:
        checked = [f"{n} {v:.4g}" for n, v in about["retrained_val"].items() if n in names]
        line(
            f"The export reproduces its recorded validation values: {', '.join(checked) or 'all'}."
        )
    if about["refit"]:
        line("The recorded values are from before the refit, which leaves no data to measure on.")
    if added := about["added_strength"]:
        line(f"After the refit, the strength was raised by {added:.3g} to meet the bound on APLT.")
    for warning in about["warnings"]:
        complain(f"Warning: {warning}")
    folder = shlex.quote(str(settings.out))
    line(f"Saved. To write its lists: tuner recommend {folder} --out lists.tsv")
    model_uri = None
    if settings.mlflow:
        from tuner.export.publishing import log_model

        model_uri = log_model(settings.out, about)
        line(f"To serve it: mlflow models serve -m {model_uri} --env-manager local")
    if as_json:
        show_json({"export": str(settings.out), **about, "model_uri": model_uri})


def recommend(settings: RecommendSettings, as_json: bool) -> None:
    """Write lists from an export, leaving out every item that a user is known to have."""
    counts = write_lists(settings, say)
    if as_json:
        show_json({"out": str(settings.out), **counts})
    else:
        show(f"Wrote {counts['rows']:,} rows for {counts['users']:,} users to {settings.out}")
