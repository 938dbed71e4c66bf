"""What each command does and prints. Each imports its own parts, so that the others start fast."""

from dataclasses import replace
from typing import Any

from tuner.audit.options import AuditSettings
from tuner.cli.output import complain, out, plain_table, say, show, show_json, show_metrics
from tuner.settings import (
    CompareSettings,
    DataSettings,
    EvaluateSettings,
    FitSettings,
    ReportSettings,
    ResumeSettings,
    RunSettings,
    SearchSettings,
)

_PREPARING = {
    *("split", "split_by", "split_at", "split_seed", "resplit", "out"),
    *("min_rating", "k_core", "user_core", "item_core"),
}


def search(settings: SearchSettings, as_json: bool) -> None:
    """Search models and hyperparameters for the Pareto front of 1 to 4 objectives."""
    from tuner.search.execution.cluster import preload_workers

    preload_workers(embedded=not settings.cluster)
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

    if settings.out:
        from tuner.export import build, saving

        saving.check_empty(settings.out)
    name, model, device, point = fitted = single.fit(settings, say)
    warnings = build.export_fit(settings, fitted, say)["warnings"] if settings.out else []
    for warning in warnings:
        complain(f"Warning: {warning}")
    params = model.model_dump(mode="json") | point.facts | point.weighting
    parts = {"val": point.val, "test": point.test}
    if as_json:
        used = {"epoch": point.epoch, "strength": point.strength, "device": device}
        saved = {"export": str(settings.out), "warnings": warnings} if settings.out else {}
        show_json({"model": name, "params": params, **used, **parts, **saved})
        return
    chosen = ", ".join(f"{key}={value}" for key, value in params.items())
    show(f"{name}({chosen}) on {device}" + (f", at epoch {point.epoch}" if point.epoch else ""))
    show_metrics({part: values for part, values in parts.items() if values})
    if settings.recs:
        show(f"Lists: {settings.recs}")
    if settings.out:
        show(f"Export: {settings.out}")


def evaluate(settings: EvaluateSettings, as_json: bool) -> None:
    """Score any system's lists against a split."""
    from tuner.evaluation import single

    part, (values, bounds, groups, baselines) = settings.part, single.evaluate(settings, say)
    if as_json:
        show_json({part: values, "bounds": bounds, "groups": groups, "baselines": baselines})
        return
    titles = [part, "95% interval", *(x for name in baselines for x in (name, "difference, 95%"))]
    table, rows = plain_table("metric", *titles), {name: name for name in values}
    rows |= {f"ndcg, {name}": each["key"] for name, each in groups.items()}
    known = values | {each["key"]: each["ndcg"] for each in groups.values()}
    for label, key in rows.items():
        cells = [f"{known[key]:.6g}", _interval(bounds, f"{part}_{key}")]
        for name, theirs in baselines.items():
            cells += [
                f"{theirs[key]:.6g}" if key in theirs else "",
                _interval(bounds, f"{part}_{key}_vs_{name}"),
            ]
        table.add_row(label, *cells)
    out.print(table)
    if (floor := bounds.get(f"noise_{part}_umad")) is not None:
        show(f"A UMAD under {floor:.4f} cannot be told from chance.")


def _interval(bounds: dict[str, float], key: str) -> str:
    return (
        f"{bounds[f'low_{key}']:.4g} to {bounds[f'high_{key}']:.4g}"
        if f"low_{key}" in bounds
        else ""
    )


def compare(settings: CompareSettings, as_json: bool) -> None:
    """Train each model's chosen point under several seeds, and test their differences."""
    from tuner.comparison import run, tables

    found = run.compare(settings, say)
    if as_json:
        show_json(found)
        return
    table = plain_table(*tables.TITLES)
    for line in tables.lines(found):
        table.add_row(*line)
    out.print(table)
    show(
        f"On test, with the deviation over seeds. Differences are from {found['against']}, and * "
        f"marks those that are significant at the level {settings.level:g}."
    )


def data(settings: DataSettings, as_json: bool) -> None:
    """Show how a data set is read, and what filters leave of it. --out writes its split."""
    from tuner.data import write_split
    from tuner.data.loading import describe, describe_and_load

    prepared = []
    if settings.model_dump(include=_PREPARING, exclude_defaults=True):
        facts, loaded = describe_and_load(settings)
        prepared = [line for line in loaded.notes if line not in facts["notes"]]
        if settings.out:
            write_split(loaded.split, settings.out, loaded.held_out)
            prepared.append(f"Wrote the split to {settings.out}")
            if loaded.split.times is not None:
                flag = f"--split-by {settings.split_by or 'time'}"
                prepared.append(f"For the same times and masks from there, add {flag}.")
            elif loaded.split.mask_validation and loaded.split.val.nnz:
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
