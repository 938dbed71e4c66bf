"""An audit is a search that treats the paper's models alike, and draws the paper's artefacts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from tuner.audit.design import AUDITED, OBJECTIVES, paper_grid, sampled
from tuner.search.plan import Plan, prepare
from tuner.search.stored import Stored
from tuner.settings import MOST_EVALUATIONS, MOST_STRENGTHS, Sampler, SearchSettings

_SEARCH = SearchSettings.model_fields
Names: Any = _SEARCH["models"].rebuild_annotation()
Objectives: Any = _SEARCH["objectives"].rebuild_annotation()


class AuditSettings(SearchSettings):
    models: Names = Field((), description="Names or file.py:Name. By default the paper's twelve.")
    sampler: Sampler = Field(
        "grid", description="grid runs the paper's grids. --time or --trials makes the default tpe."
    )
    objectives: Objectives = Field(OBJECTIVES, description="1 to 4 metrics that steer the sampler.")
    strengths: int = Field(1, ge=1, le=MOST_STRENGTHS, description=_SEARCH["strengths"].description)
    evaluations: int = Field(
        11, ge=1, le=MOST_EVALUATIONS, description=_SEARCH["evaluations"].description
    )
    halving: bool = Field(
        False, description="Stop poor trainings early, which favours fast models."
    )

    @model_validator(mode="before")
    @classmethod
    def _sample_under_a_budget(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"sampler": "tpe"} | given if given.get("time") or given.get("trials") else given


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
    return as_audit(prepare(settings, spaces))


def as_audit(plan: Plan) -> Plan:
    return replace(plan, command="audit", fair=True, drawings=[_draw])


def _draw(stored: Stored) -> list[Path]:
    from tuner.audit.artefacts import draw_audit

    return draw_audit(stored)
