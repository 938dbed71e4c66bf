from tuner.audit.plan import as_audit
from tuner.cli.audit import run_audit
from tuner.cli.search import conclude, watch
from tuner.settings import ResumeSettings


def resume(settings: ResumeSettings, as_json: bool) -> None:
    """Continue a stopped or crashed search or audit, or raise its total budget."""
    from tuner.search.resume import prepare_resume

    plan = prepare_resume(settings)
    if plan.command == "audit":
        run_audit(as_audit(plan), as_json)
    else:
        conclude(plan, watch(plan), as_json)
