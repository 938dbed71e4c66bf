from tuner import single
from tuner.cli.output import say, show, show_json, show_metrics
from tuner.settings import FitSettings


def fit(settings: FitSettings, as_json: bool) -> None:
    """Train and evaluate one configuration, with no Ray and no MLflow."""
    name, model, device, point = single.fit(settings, say)
    params = model.model_dump(mode="json") | point.facts
    parts = {"val": point.val, "test": point.test}
    if as_json:
        used = {"epoch": point.epoch, "strength": point.strength, "device": device}
        show_json({"model": name, "params": params, **used, **parts})
        return
    chosen = ", ".join(f"{key}={value}" for key, value in params.items())
    show(f"{name}({chosen}) on {device}" + (f", at epoch {point.epoch}" if point.epoch else ""))
    show_metrics({part: values for part, values in parts.items() if values})
    if settings.recs:
        show(f"Lists: {settings.recs}")
