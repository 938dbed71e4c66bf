"""The settings of `export` and of the commands that take one. Light to import."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from tuner.settings import CONFIDENCE, Confidence, MetricName, MovedInputs, Repeated
from tuner_metrics.base import MAX_CUTOFF


class ExportSettings(MovedInputs, frozen=True):
    out: Path = Field(description="A new or empty folder for the export.")
    require: Repeated = Field(
        (), description="A condition: 'aplt>=0.3' or 'ndcg>=0.98*best'. Repeatable."
    )
    confidence: Confidence | None = Field(None, description=f"{CONFIDENCE} By default the run's.")
    by: MetricName | None = Field(
        None,
        description="Take the best point by this metric. By default the first objective without a "
        "relative bound.",
    )
    trial: int | None = Field(None, description="Choose only among this trial's points.")
    point: int | None = Field(None, ge=0, description="With --trial: exactly this point, from 0.")
    refit: bool = Field(False, description="Train on all the data: train, validation and test.")
    mlflow: bool = Field(False, description="Also log it as a model that MLflow can serve.")
    device: str | None = Field(
        None, description="cpu, cuda or cuda:N. By default CUDA, if the run could use it."
    )

    @model_validator(mode="after")
    def _point_has_a_trial(self) -> Self:
        if self.point is not None and self.trial is None:
            raise ValueError(f"--point {self.point} counts within one trial. Add --trial N.")
        return self


class _OfExport(BaseModel, frozen=True, extra="forbid"):
    export: Path = Field(description="The folder that `tuner export` wrote.")


class ListSettings(_OfExport, frozen=True):
    out: Path
    k: int | None = Field(
        None, ge=1, le=MAX_CUTOFF, description="The length of a list. By default the run's."
    )
    only: Path | None = Field(
        None, description="List only these items: one id a line, or columns user and item."
    )
    exclude: Path | None = Field(
        None, description="Never list these items: one id a line, or columns user and item."
    )


class RecommendSettings(ListSettings, frozen=True):
    out: Path = Field(description="The file for the lists: columns user, item, score.")
    users: Path | None = Field(None, description="Only these users, one id a line.")
    history: Path | None = Field(
        None, description="Events that the export has not seen, of new or known users."
    )
    part: Literal["val", "test"] | None = Field(
        None,
        description="val or test: keep that part's items, so that the lists can be scored on it.",
    )


class SimilarSettings(ListSettings, frozen=True):
    out: Path = Field(description="The file for the lists: columns item, similar, score.")
    items: Path | None = Field(None, description="Only for these items, one id a line.")
    only: Path | None = Field(None, description="List only these items, one id a line.")
    exclude: Path | None = Field(None, description="Never list these items, one id a line.")


class RefreshSettings(_OfExport, frozen=True):
    data: str = Field(description="All of the data as it is now, in the form that the run read.")
    out: Path = Field(description="A new or empty folder for the new export.")
    columns: str | None = Field(None, description="As for `search`, if the columns have changed.")
    groups: Path | None = Field(None, description="The file of user groups. By default the run's.")
    item_groups: Path | None = Field(None, description="The item groups. By default the run's.")
    tail: Path | None = Field(None, description="The file of tail items. By default the run's.")
    split_at: str | None = Field(
        None, description="The moments at which validation and test start: 2024-10-01,2024-11-01."
    )
    refit: bool = Field(True, description="Train on all the data, with its newest events. On.")
    mlflow: bool = Field(False, description="Also log it as a model that MLflow can serve.")
    device: str | None = Field(
        None, description="cpu, cuda or cuda:N. By default CUDA, if the export was made on it."
    )
