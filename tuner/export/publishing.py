"""An export as an MLflow model, with the code that it needs and no pickle."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tuner
import tuner_metrics
import tuner_models
from tuner.data.ids import WHOLE_NUMBER
from tuner.errors import SearchError
from tuner.export import format as export_format
from tuner.tracking.store import Store, without_secrets

# What loading imports. The model carries tuner's own code, so no index is asked for that.
REQUIREMENTS = (
    "duckdb",
    "lazy-loader",
    "llvmlite",
    "numba",
    "numpy",
    "pandas",
    "pydantic",
    "safetensors",
    "scipy",
    "torch",
)


def log_model(folder: Path, about: dict[str, Any]) -> str:
    """Log to the store that searches use, and return the model's address in it."""
    store = Store()
    # Else MLflow would add the files of whichever uv project the current folder holds.
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    try:
        return _log(folder, about, store)
    except Exception as error:
        raise SearchError(
            f"The export in {folder} is whole, but MLflow at "
            f"{without_secrets(store.uri, store.uri)} did not take it: {store.fault(error)}. "
            "Check MLFLOW_TRACKING_URI, and export to a new folder."
        ) from None


def _log(folder: Path, about: dict[str, Any], store: Store) -> str:
    import mlflow
    import pandas as pd
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array, DataType

    _, experiment = store.open()
    store.allow_uploads()
    mlflow.set_tracking_uri(store.uri)
    mlflow.set_experiment(experiment_id=experiment)
    # MLflow refuses integers in a string column, and in any other reads 007 from a CSV as 7.
    ids = json.loads((folder / export_format.IDS).read_bytes())
    asked: list[Any] = [
        ColSpec(AnyType() if all(map(WHOLE_NUMBER.fullmatch, ids[f"{x}s"])) else "string", x, False)
        for x in ("user", "item")
    ]
    # With an Array among the inputs, MLflow would take {"user": [...]} for a single row.
    asked += [ColSpec(AnyType(), name, False) for name in ("history", "only", "exclude")]
    answered: list[Any] = [
        *(ColSpec("string", name, False) for name in ("user", "item")),
        ColSpec("boolean", "known"),
        ColSpec("long", "skipped", False),
        ColSpec(Array(DataType.string), "items"),
        ColSpec(Array(DataType.double), "scores"),
    ]
    params = [ParamSpec(name, "string", [], (-1,)) for name in ("only", "exclude")]
    chosen = {name: about[name] for name in ("model", "trial", "point", "epoch", "strength")}
    return mlflow.pyfunc.log_model(
        name="recommender",
        python_model=str(Path(__file__).with_name("pyfunc.py")),
        artifacts={"export": folder.resolve().as_uri()},
        code_paths=[package.__path__[0] for package in (tuner, tuner_models, tuner_metrics)],
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        signature=ModelSignature(
            Schema(asked),
            Schema(answered),
            ParamSchema([ParamSpec("k", "long", about["length"]), *params]),
        ),
        input_example=pd.DataFrame({"user": ["a user's id"]}),
        params=about["params"] | chosen | {"refit": about["refit"]},
        tags={"run_key": about["run_key"], "fingerprint": about["data"]["fingerprint"]},
    ).model_uri
