"""The code of the MLflow model. MLflow copies this file and runs it, in place of a pickle."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PyFuncModel, PythonModel, PythonModelContext

from tuner.errors import InputError
from tuner.export import online
from tuner.export.recommender import load


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._model = model = load(context.artifacts["export"])
        # So that no request waits for the compiler.
        model.lists([model.users[0], ""])
        with suppress(InputError):
            model.lists(model.users[:1], exclude=model.items[:1])
            model.lists(history={"": model.items[:1]})
            model.neighbours(model.items[:1], None)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:  # type: ignore[override]
        """One row for each row asked for, as MLflow's batch scoring expects."""
        try:
            fields, sent = _names_as_sent()
            online.check_names(fields, sent)
            # MLflow fills in an empty list, which as `only` would allow nothing.
            given = {name: x for name, x in (params or {}).items() if name in sent or np.size(x)}
            return online.answer(self._model, model_input, given)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error).lstrip("-")) from None


def _names_as_sent() -> tuple[set[Any], set[Any]]:
    """The request's fields and parameters, from the arguments of `PyFuncModel.predict`.

    MLflow drops those that the signature lacks before a model sees them, and has no setting
    against that. A misspelt `exclude` would then list the very items that it names.
    """
    frame = inspect.currentframe()
    while frame and not (
        frame.f_code.co_name == "predict" and isinstance(frame.f_locals.get("self"), PyFuncModel)
    ):
        frame = frame.f_back
    data, params = (frame.f_locals.get(name) if frame else None for name in ("data", "params"))
    rows = data if isinstance(data, list) else [data]
    fields = {name for row in rows if isinstance(row, Mapping | pd.DataFrame) for name in row}
    return fields, set(params or ())


set_model(Served())
