"""The code of the MLflow model. MLflow copies this file and runs it, in place of a pickle."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from tuner.errors import InputError
from tuner.export.recommender import as_ids, load


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._model = load(context.artifacts["export"])
        self._model.lists(self._model.users[:1])  # so that no request waits for the compiler

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:  # type: ignore[override]
        """One row for each row asked for, as MLflow's batch scoring expects."""
        model, users = self._model, as_ids(model_input["user"])
        try:
            items, scores = model.lists(users, (params or {}).get("k"))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error).lstrip("-")) from None
        return pd.DataFrame(
            {
                "user": users,
                "known": model.rows(users) >= 0,
                "items": [model.items[row[row >= 0]].tolist() for row in items],
                "scores": [own[row >= 0].tolist() for row, own in zip(items, scores, strict=True)],
            }
        )


set_model(Served())
