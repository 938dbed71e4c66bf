"""The settings of `audit`. Light to import."""

from typing import Any

from pydantic import Field, model_validator

from tuner.audit.design import OBJECTIVES
from tuner.settings import MOST_EVALUATIONS, MOST_STRENGTHS, Names, Sampler, SearchSettings

_SEARCH = SearchSettings.model_fields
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
