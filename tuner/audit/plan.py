"""An audit is a search that treats the paper's models alike, and draws the paper's artefacts."""

from dataclasses import replace
from pathlib import Path

from tuner.audit.design import AUDITED, OBJECTIVES, paper_grid, sampled
from tuner.audit.options import AuditSettings
from tuner.results.space import Space
from tuner.results.stored import StoredRun
from tuner.search.plan import Plan, prepare


def prepare_audit(settings: AuditSettings) -> Plan:
    spaces = [
        paper_grid(model)
        if settings.sampler == "grid"
        else sampled(model, timed=not settings.trials)
        for model in dict.fromkeys(settings.models or AUDITED)
    ]
    # The artefacts need the paper's objectives, whichever ones steer the sampler.
    extra = [name for name in OBJECTIVES if name not in (*settings.objectives, *settings.metrics)]
    settings = settings.model_copy(update={"metrics": (*settings.metrics, *extra)})
    # The paper's models are compared as published.
    return as_audit(prepare(settings, spaces, weighting=Space.of_weighting(searched=False)))


def as_audit(plan: Plan) -> Plan:
    return replace(plan, command="audit", fair=True, drawings=[draw])


def draw(stored: StoredRun) -> list[Path]:
    from tuner.audit.artefacts import draw_audit

    return draw_audit(stored)
