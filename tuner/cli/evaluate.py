from tuner import single
from tuner.cli.output import say, show_json, show_metrics
from tuner.settings import EvaluateSettings


def evaluate(settings: EvaluateSettings, as_json: bool) -> None:
    """Score any system's lists against a split."""
    (show_json if as_json else show_metrics)({settings.part: single.evaluate(settings, say)})
