from tuner.cli.output import show, show_json
from tuner.settings import MirrorSettings


def mirror(settings: MirrorSettings, as_json: bool) -> None:
    """Copy a run folder into MLflow, or complete its copy there."""
    from tuner.search.mirror import mirror_folder

    line = mirror_folder(settings.run)
    if as_json:
        show_json({"run": str(settings.run), "mlflow": line})
    else:
        show(line)
