from dataclasses import replace
from pathlib import Path

from tuner.audit.plan import AuditSettings, prepare_audit
from tuner.cli.output import out, plain_table, say, show
from tuner.cli.search import conclude, watch
from tuner.search.budget import Budget
from tuner.search.plan import Plan


def audit(settings: AuditSettings, as_json: bool) -> None:
    """Compare eight graph and four classic models on accuracy, item exposure and user fairness."""
    plan = prepare_audit(settings)
    if plan.budget == Budget():
        for line in plan.notes:
            say(line)
        from tuner.audit.estimate import estimate

        plan = replace(plan, notes=[estimate(plan)])
    run_audit(plan, as_json)


def run_audit(plan: Plan, as_json: bool) -> None:
    run = watch(plan)
    if run.result.having("complete") and not as_json:
        _show_models(run.folder)
    conclude(plan, run, as_json)


def _show_models(folder: Path) -> None:
    from tuner.audit.findings import Findings
    from tuner.audit.tables import summary
    from tuner.search.stored import open_run

    titles, *rows = summary(Findings.of(open_run(folder)))
    table = plain_table(*titles)
    for row in rows:
        table.add_row(*row)
    show("\nEach model on test, at its best validation nDCG:")
    out.print(table, "")
    show(f"The audit's tables and plots: {folder / 'audit.md'}")
