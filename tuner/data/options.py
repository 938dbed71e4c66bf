"""What to read and how to split it. Light to import."""

import math
import os
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tuner.data.expressions import (
    Condition,
    Weighting,
    parse_condition,
    parse_moments,
    parse_weighting,
)
from tuner.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
MAX_ROWS = 100_000_000
MAX_COLUMNS = 10_000
SHARES = "80/10/10"
LEAVE_ONE_OUT = "leave-one-out"
RULES = 2  # raised when a correction changes results; tuner/results/corrections.py lists them


class DataOptions(BaseModel):
    """Each field is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    data: str = Field(
        default="demo",
        description="A file, a folder with a ready split, a named data set, or demo[:N].",
    )
    split: str = Field(
        default=SHARES,
        description="Train/validation/test shares of a file, per user, or leave-one-out.",
    )
    split_by: Literal["random", "time", "global-time"] | None = Field(
        default=None,
        description="What to hold out: random (the default for shares), time (each user's latest "
        "items) or global-time (everything after a cut-off date).",
    )
    split_at: str | None = Field(
        default=None,
        description="The moments at which validation and test start: 2024-10-01,2024-11-01.",
    )
    split_seed: int | None = Field(
        default=None, ge=0, description="Seed of the split alone. By default --seed."
    )
    resplit: bool = Field(
        default=False, description="Join the files of a ready split, and split them afresh."
    )
    mask_validation: bool | None = Field(
        default=None,
        description="Leave validation items out of the lists for test. By default only in a split "
        "by time, and where validation is taken out of a train file.",
    )
    where: Annotated[tuple[str, ...] | None, "repeatable"] = Field(
        default=None,
        description="Keep only these rows: 'Quantity>0' or 'event=purchase,cart'. Repeatable.",
    )
    weight: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="How much an event counts: a column, or 'event:view=1,cart=3,purchase=5'.",
    )
    min_rating: float | None = Field(
        default=None, allow_inf_nan=False, description="Keep only pairs rated at least this."
    )
    k_core: int | None = Field(
        default=None, ge=1, description="Keep only users and items with at least this many pairs."
    )
    user_core: int | None = Field(default=None, ge=1, description="--k-core for users alone.")
    item_core: int | None = Field(default=None, ge=1, description="--k-core for items alone.")
    seed: int = Field(default=0, ge=0, description="Seed of everything that is drawn at random.")
    validation: bool = Field(default=True, description="Hold out a validation part.")
    columns: str | None = Field(
        default=None,
        description="Columns by name (user=buyer,item=sku) or in order (item,user,rating).",
    )
    layout: Literal["rows", "lists"] | None = Field(
        default=None,
        description="rows: one interaction a line. lists: a user, then all their items.",
    )
    encoding: str = Field(
        default="utf-8", description="Encoding of the data, such as cp1252, latin-1 or utf-16."
    )
    sheet: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="The sheet of a workbook, by name."
    )
    dates: Literal["day-first", "month-first"] | None = Field(
        default=None, description="How to read 01/02/2024: day-first or month-first."
    )
    # No flag: a stored run keeps the version that it was made under.
    rules: Annotated[int, "hidden"] = Field(default=RULES, ge=1, le=RULES)

    @property
    def data_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @property
    def core(self) -> tuple[int, int]:
        """The fewest pairs that a user and an item may have."""
        return self.user_core or self.k_core or 1, self.item_core or self.k_core or 1

    @property
    def conditions(self) -> list[Condition]:
        return [parse_condition(text) for text in self.where or ()]

    @property
    def weighting(self) -> Weighting | None:
        return None if self.weight is None else parse_weighting(self.weight)

    @property
    def named_columns(self) -> dict[str, str]:
        """The columns that --where and --weight name, each with its flag."""
        named = {each.column: "--where" for each in self.conditions}
        return named | ({self.weighting.column: "--weight"} if self.weighting else {})

    @model_validator(mode="before")
    @classmethod
    def _moments_imply_global_time(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied = given.get("split_at") is not None and given.get("split_by") is None
        return given | {"split_by": "global-time"} if implied else given

    @field_validator("where", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or None

    @field_validator("weight", mode="before")
    @classmethod
    def _weight_as_flag(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1:
            ((column, weights),) = value.items()
            if isinstance(weights, dict):
                return f"{column}:" + ",".join(f"{name}={x}" for name, x in weights.items())
        return value

    @field_validator("split_at", mode="before")
    @classmethod
    def _moments_as_flag(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return value if value is None else str(value)

    @field_validator("data", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("columns", mode="before")
    @classmethod
    def _columns_as_flag(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return ",".join(f"{role}={name or ''}" for role, name in value.items())
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("split")
    @classmethod
    def _valid_split(cls, value: str) -> str:
        if value != LEAVE_ONE_OUT:
            parse_shares(value)
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("no encoding has that name; try cp1252, latin-1 or utf-16") from None
        return value

    @model_validator(mode="after")
    def _valid_expressions(self) -> "DataOptions":
        _ = self.named_columns  # which parses --where and --weight
        if self.split_at is not None:
            parse_moments(self.split_at)
            if self.split_by != "global-time" or self.split != SHARES:
                other = (
                    f"--split-by {self.split_by}"
                    if self.split == SHARES
                    else f"--split {self.split}"
                )
                raise InputError(
                    f"--split-at {self.split_at} fixes both cuts for all users, so {other} cannot "
                    "apply. Leave one of the two out."
                )
        return self

    @model_validator(mode="after")
    def _one_moment_needs_shares(self) -> "DataOptions":
        if self.split == LEAVE_ONE_OUT and self.split_by == "global-time":
            raise InputError(
                "--split leave-one-out takes items from every user, which one moment cannot do. "
                "Use --split-by time, or shares such as --split 80/10/10."
            )
        return self


def parse_shares(text: str) -> tuple[float, float, float]:
    """Train, validation and test as fractions, from `80/10/10`, `0.8/0.1/0.1` or `80/20`."""
    try:
        shares = [float(share) for share in text.split("/")]
    except ValueError:
        shares = []
    if len(shares) == 2:
        shares.insert(1, 0.0)
    total = sum(shares)
    whole = math.isclose(total, 100) or math.isclose(total, 1)
    if len(shares) != 3 or not whole or min(shares) < 0 or 0 in shares[::2]:
        raise InputError(
            f"--split {text!r} must give train/validation/test or train/test shares that add up "
            "to 100, with train and test above 0. Try 80/10/10 or leave-one-out; for a temporal "
            "split, add --split-by time."
        )
    return shares[0] / total, shares[1] / total, shares[2] / total
