import shlex

from tuner.cli.output import complain, say, show, show_json, show_metrics
from tuner.export.options import ExportSettings
from tuner.search.goal import Constraint


def export(settings: ExportSettings, as_json: bool) -> None:
    """Save a run's best point that meets the conditions, as a folder that recommends."""
    from tuner.export import making

    about = making.export(settings, say)
    line = say if as_json else show
    conditions = [Constraint.parse(each).metric for each in about["conditions"]]
    names = [name for name in [*about["objectives"], *conditions] if name in about["val"]]
    if not as_json:
        parts = {"recorded val": "val", "recorded test": "test", "as served": "served"}
        show_metrics(
            {
                title: {name: about[part][name] for name in names if name in about[part]}
                for title, part in parts.items()
                if about[part]
            }
        )
    if about["reproduced"]:
        checked = [f"{n} {v:.4g}" for n, v in about["retrained_val"].items() if n in names]
        line(
            f"The export reproduces its recorded validation values: {', '.join(checked) or 'all'}."
        )
    if about["refit"]:
        line("The recorded values are from before the refit, which leaves no data to measure on.")
    if added := about["added_strength"]:
        line(f"The strength was raised by {added:.3g}, so that the refitted lists meet their APLT.")
    for warning in about["warnings"]:
        complain(f"Warning: {warning}")
    folder = shlex.quote(str(settings.out))
    line(f"Saved. To write its lists: tuner recommend {folder} --out lists.tsv")
    model_uri = None
    if settings.mlflow:
        from tuner.export.publishing import log_model

        model_uri = log_model(settings.out, about)
        line(f"To serve it: mlflow models serve -m {model_uri} --env-manager local")
    if as_json:
        show_json({"export": str(settings.out), **about, "model_uri": model_uri})
