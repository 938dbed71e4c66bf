from typing import Annotated, Any

from tuner.cli.flags import JSON
from tuner.cli.output import json_alone, out, plain_table, show_json
from tuner.data import DATASETS
from tuner.results.space import Space, spell
from tuner_metrics import METRICS
from tuner_models import MODELS


def listing(json: Annotated[bool, JSON] = False) -> None:
    """List models with their ranges, metrics with their directions, and named data sets."""
    models = {name: _model(Space.of(name)) for name in MODELS}
    weighting = _model(Space.of_weighting())
    metrics = {
        name: {"direction": "maximise" if metric.maximise else "minimise", "about": metric.summary}
        for name, metric in METRICS.items()
    }
    data = {name: each.summary for name, each in DATASETS.items()}
    if json:
        with json_alone():
            show_json(
                {
                    "models": models,
                    "weighting": weighting["hyperparameters"],
                    "metrics": metrics,
                    "data": data,
                }
            )
        return
    table = plain_table("model", "gives", "hyperparameter", "default", "searched")
    for name, model in (models | {"any model": weighting}).items():
        lead = [name, ", ".join(model["gives"])]
        for key, each in model["hyperparameters"].items() or [
            ("", {"default": "", "searched": ""})
        ]:
            table.add_row(*lead, key, str(each["default"]), each["searched"])
            lead = ["", ""]
    out.print(table, "")
    table = plain_table("metric", "direction", "meaning")
    for name, metric in metrics.items():
        table.add_row(name, *metric.values())
    out.print(table, "")
    table = plain_table("data", "about")
    for row in data.items():
        table.add_row(*row)
    out.print(table)


def _model(space: Space) -> dict[str, Any]:
    model = space.model
    searched = {key: spell(domain) for key, domain in space.searched.items()}
    return {
        "gives": [*model.tasks, *["sparsity"] * model.has_sparsity] if space.name in MODELS else [],
        "hyperparameters": {
            key: {"default": field.default, "searched": searched.get(key)}
            for key, field in model.model_fields.items()
        },
    }
