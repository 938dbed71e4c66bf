"""Every command's settings. A field is a flag and a YAML key, and its description is the help."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    ValidationError,
    WrapValidator,
    model_validator,
)

from tuner.data.options import DataOptions
from tuner.errors import InputError, broken_rule, suggest
from tuner.plugins import name_metrics
from tuner_metrics import parse_metric
from tuner_metrics.base import MAX_CUTOFF


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _assignments(value: Any, prefix: str = "") -> Any:
    """YAML may give `set` as a mapping, flat or nested; this spells it as the flag does."""
    if not isinstance(value, Mapping):
        return _listed(value)
    lines = []
    for key, entry in value.items():
        if isinstance(entry, Mapping):
            lines += _assignments(entry, f"{prefix}{key}.")
        else:
            entries = entry if isinstance(entry, list) else [entry]
            lines.append(f"{prefix}{key}={','.join(map(str, entries))}")
    return lines


def _named_files(value: Any) -> Any:
    return [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else _listed(value)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    part = r"(\d+(?:\.\d+)?)([hms]|$)"
    if not re.fullmatch(f"(?:{part})+", value) or re.search(r"[hms][\d.]+$", value):
        raise ValueError("a time is a number with h, m or s; write it like 90s, 10m or 1h30m")
    units = {"h": 3600, "m": 60, "s": 1, "": 1}
    return sum(float(number) * units[unit] for number, unit in re.findall(part, value))


def _one_to_four(names: tuple[str, ...]) -> tuple[str, ...]:
    if not 1 <= len(names) <= 4:
        raise ValueError("a front has 1 to 4 objectives; give further metrics to --require")
    return names


def _share_or_count(gpus: float) -> float:
    if not (gpus == 0 or 0.01 <= gpus <= 1 or (gpus > 1 and gpus.is_integer())):
        raise ValueError("give 0, a share of one GPU from 0.01 to 1, or a whole number of GPUs")
    return gpus


def _enough_to_start(text: Any, parse: Callable[[Any], int]) -> int:
    with suppress(ValidationError):
        if (size := parse(text)) >= 2e9:
            return int(size)
    raise ValueError("give at least 2GB, with a unit and no comma, as in 12GB or 4.5GB")


MetricName = Annotated[str, AfterValidator(lambda text: str(parse_metric(text)))]
Metrics = Annotated[tuple[MetricName, ...], BeforeValidator(_split_commas)]
Repeated = Annotated[tuple[str, ...], BeforeValidator(_listed), "repeatable"]
Baselines = Annotated[tuple[str, ...], BeforeValidator(_named_files), "repeatable"]
Assignments = Annotated[tuple[str, ...], BeforeValidator(_assignments), "repeatable"]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
Strength = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Bytes = Annotated[ByteSize, WrapValidator(_enough_to_start)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]
CONFIDENCE = "How surely a bound on held-out data must hold; 0.5 uses the estimate itself."
BASELINE = (
    "Another system's lists to compare with: NAME=FILE, or a folder of val and test. Repeatable."
)
REFIT = "Afterwards, fit the front's points on train and validation, and measure them on test."
MOST_STRENGTHS, MOST_EVALUATIONS = 10_000, 100_000
FLAT = "Give tail items the same bonus at every position. By default it grows down the list."
MEMORY = "Memory limit, such as 12GB; on a cluster, for each node. At least 2GB."
RETRAIN = "Afterwards, train the front's trials again under this many other seeds."
# Optuna's class and its options. The first two draw at random for a model's first 5 trials, and
# Optuna's own population of 50 would leave most searches in their first generation.
SAMPLERS: dict[str, tuple[str, dict[str, Any]]] = {
    "tpe": ("TPESampler", {"n_startup_trials": 5, "multivariate": True}),
    "gp": ("GPSampler", {"n_startup_trials": 5}),
    "nsga2": ("NSGAIISampler", {"population_size": 8}),
    "nsga3": ("NSGAIIISampler", {"population_size": 8}),
    "random": ("RandomSampler", {}),
    "grid": ("RandomSampler", {}),  # a grid is a space of choices, drawn without repeats
}
Sampler: Any = Literal[*SAMPLERS]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]


class DataSettings(DataOptions):
    out: Path | None = Field(None, description="Write the split to this folder.")


class EvaluationSettings(DataOptions):
    metrics: Metrics = Field((), description="Further metrics to report, such as ndcg@10.")
    k: int = Field(
        20, ge=1, le=MAX_CUTOFF, description="The length of a list, for metrics with no cut-off."
    )
    protocol: Literal["default", "audit"] = Field(
        "default", description="Evaluation protocol: default, or audit for that of Anelli et al."
    )
    groups: Path | None = Field(
        None, description="A file of user groups, with columns user and group."
    )
    item_groups: Path | None = Field(
        None, description="A file of suppliers or brands, with columns item and group."
    )
    tail: Path | None = Field(None, description="A file of the long-tail items, one id a line.")

    @model_validator(mode="before")
    @classmethod
    def _load_plugin_metrics(cls, given: dict[str, Any]) -> dict[str, Any]:
        """From here on, `file.py:name` is known as `name`."""
        readers = {"objectives": _split_commas, "require": _listed, "metrics": _split_commas}
        lists = {key: read(given.get(key)) for key, read in readers.items()}
        texts = {key: list(map(str, x)) for key, x in lists.items() if isinstance(x, list | tuple)}
        names = name_metrics(text for each in texts.values() for text in each)
        named = {key: [names.get(x, x) for x in each] for key, each in texts.items()}
        return given | named if names else given


class EvaluateSettings(EvaluationSettings):
    recs: Path = Field(description="The lists: columns user and item, and any score or rank.")
    order: Literal["rows", "score"] | None = Field(
        None, description="Rank by rows or by score. By default by a rank column, else by rows."
    )
    part: Literal["test", "val"] = Field("test", description="The part to score: test or val.")
    baseline: Baselines = Field((), description=BASELINE)


class FitSettings(EvaluationSettings):
    model: str = Field(description="A name from `tuner list`, or file.py:Name.")
    set: Assignments = Field((), description="Fix a hyperparameter: lr=1e-3. Repeatable.")
    reranker: str = Field(
        "bonus", description="bonus, prices or file.py:Name, with its settings in --set."
    )
    strength: Strength = Field(0.0, description="The strength of the bonus, or of the prices.")
    group_strengths: Annotated[tuple[Strength, ...], BeforeValidator(_split_commas)] = Field(
        (), description="A strength for each user group, in place of --strength: 0,0.5,2,3."
    )
    flat: bool = Field(False, description=FLAT)
    device: str | None = Field(
        None, description="cpu, cuda or cuda:N. By default CUDA where there is one."
    )
    recs: Path | None = Field(None, description="Write the test lists to this file.")
    out: Path | None = Field(None, description="Also save an export in this new or empty folder.")


class SearchSettings(EvaluationSettings):
    objectives: Annotated[Metrics, AfterValidator(_one_to_four)] = Field(
        ("ndcg", "aplt"), description="1 to 4 metrics, such as ndcg@10,aplt or file.py:name."
    )
    require: Repeated = Field(
        (), description="A constraint: 'aplt>=0.3' or 'ndcg>=0.98*best'. Repeatable."
    )
    confidence: Confidence = Field(0.95, description=CONFIDENCE)
    baseline: Baselines = Field((), description=BASELINE)
    models: Names = Field(
        (),
        description="Names or file.py:Name. By default the useful ones that suit the search.",
    )
    equal: bool = Field(False, description="Give every model the same share of the budget.")
    rerankers: Names = Field(
        (),
        description="bonus, prices, file.py:Name or several; or none. By default those that serve "
        "the objectives.",
    )
    set: Assignments = Field(
        (),
        description="A value, range or list: lightgcn.lr=1e-3, lr=1e-4..1e-2, dim=32,64. "
        "Repeatable.",
    )
    trials: int | None = Field(None, ge=1, description="Stop after this many trials.")
    time: Seconds | None = Field(None, description="Stop after this long: 90s, 10m, 1h30m.")
    sampler: Sampler = Field("tpe", description=f"Optuna's sampler: {', '.join(SAMPLERS)}.")
    strengths: int = Field(
        24,
        ge=1,
        le=MOST_STRENGTHS,
        description="Maximum number of re-rankings to try on each fit; 1 turns re-ranking off.",
    )
    evaluations: int = Field(
        10,
        ge=1,
        le=MOST_EVALUATIONS,
        description="Maximum number of epochs to evaluate in a trial; with 1, only the last.",
    )
    flat: bool = Field(False, description=FLAT)
    halving: bool = Field(True, description="End poor trials early. On, except for a grid.")
    blend: bool = Field(
        True, description="Within a time budget, try adding the best models' scores."
    )
    retrain: int = Field(0, ge=0, le=100, description=RETRAIN)
    refit: bool | None = Field(None, description=f"{REFIT} By default for a split by time.")
    address: str | None = Field(
        None,
        description="A Ray cluster to join: host:port or auto. By default RAY_ADDRESS.",
    )
    workers: int | None = Field(
        None, ge=1, description="Maximum number of trials at once. By default as many as fit."
    )
    memory: Bytes | None = Field(None, description=f"{MEMORY} By default half of the machine's.")
    cpus_per_trial: int = Field(1, ge=1, description="Cores, and so threads, for each trial.")
    gpus_per_trial: Annotated[float, AfterValidator(_share_or_count)] | None = Field(
        None,
        description="A share of one GPU, or a number of them. By default 0.25 where there is one.",
    )
    ranks: int = Field(1, ge=1, description="CPU processes that train each model together.")
    name: str | None = Field(None, description="A name for the data in plots and tables.")
    out: Path | None = Field(None, description="A new run folder. By default under runs/.")

    @model_validator(mode="before")
    @classmethod
    def _a_grid_trains_in_full(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"halving": False} | given if given.get("sampler") == "grid" else given

    @property
    def device(self) -> str | None:
        """For an export, which trains outside Ray. None leaves the choice to the machine."""
        return "cpu" if self.gpus_per_trial == 0 else None

    @property
    def cluster(self) -> str | None:
        """The address to join, or None to start a Ray of the search's own."""
        named = os.environ.get("RAY_ADDRESS", "")
        # With a scheme, the variable is for Ray's job or client servers, which a driver cannot use.
        address = self.address or ("" if "://" in named else named)
        return None if address in ("", "local") else address


class RunSettings(BaseModel, frozen=True, extra="forbid"):
    run: Path = Field(description="The run folder.")


class MovedInputs(RunSettings, frozen=True):
    data: str | None = Field(None, description="Where the same data is now, if it has moved.")
    groups: Path | None = Field(None, description="Where the same groups file is now.")
    item_groups: Path | None = Field(None, description="Where the same item groups are now.")
    tail: Path | None = Field(None, description="Where the same tail file is now.")
    baseline: Annotated[Baselines | None, "repeatable"] = Field(
        None, description="Where the same lists are now: NAME=FILE."
    )

    @property
    def moved(self) -> dict[str, Any]:
        return self.model_dump(include=set(MovedInputs.model_fields) - {"run"}, exclude_none=True)


class ResumeSettings(MovedInputs, frozen=True):
    """A field that is given replaces the run's own."""

    trials: int | None = Field(None, ge=1, description="A new total of trials.")
    time: Seconds | None = Field(None, description="A new total time: 90s, 10m, 1h30m.")
    memory: Bytes | None = Field(None, description=MEMORY)
    retrain: int | None = Field(None, ge=0, le=100, description=RETRAIN)
    refit: bool | None = Field(None, description=REFIT)


Folders = Annotated[
    tuple[Path, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value),
    "repeatable",
]


class ReportSettings(BaseModel):
    run: Folders = Field(min_length=1, description="A run folder, or several to compare.")
    out: Path | None = Field(
        None, description="A folder for the report. By default the run's own, or comparison/."
    )


class CompareSettings(MovedInputs, frozen=True):
    run: Folders = Field(min_length=1, description="Run folders that share their data and split.")  # type: ignore[assignment]
    against: str | None = Field(
        None, description="The model or baseline to test the others against. By default the best."
    )
    seeds: int = Field(3, ge=1, le=100, description="How many times to train each chosen point.")
    metrics: Metrics = Field((), description="Metrics to compare, beside the objectives.")
    level: float = Field(0.05, gt=0, lt=1, description="The significance level, over all tests.")
    latex: Path | None = Field(None, description="Write the table to this LaTeX file.")
    per_user: Path | None = Field(None, description="Write each user's values to this CSV file.")


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"--config {path}: {error.strerror}. Give a YAML file.") from None
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"--config {path} is not valid YAML: {reason}") from None
    if not isinstance(config, dict | None):
        raise InputError(f"--config {path} must map flags to values, as in `trials: 50`.")
    return {str(key).replace("-", "_"): value for key, value in (config or {}).items()}


def resolve[Settings: BaseModel](
    kind: type[Settings], config: Mapping[str, Any], flags: Mapping[str, Any]
) -> Settings:
    """Settings from a configuration file's keys and from flags, which win."""
    given = {**config, **flags}
    if "set" in flags and isinstance(earlier := _assignments(config.get("set")), list):
        given["set"] = [*earlier, *flags["set"]]  # of two for one hyperparameter, the later wins
    for key in given.keys() - kind.model_fields.keys():
        raise InputError(f"Unknown key {key!r}. {suggest(key, kind.model_fields)}")
    try:
        return kind(**given)
    except ValidationError as errors:
        error = errors.errors()[0]
        if not error["loc"]:
            raise InputError(broken_rule(errors)) from None
        flag = "--" + str(error["loc"][0]).replace("_", "-")
        if error["type"] == "missing":
            advice = kind.model_fields[str(error["loc"][0])].description
            raise InputError(f"{flag} is needed. {advice}") from None
        rule = broken_rule(errors)
        named = rule.startswith(flag)
        raise InputError(rule if named else f"{flag} {error['input']}: {rule}") from None
