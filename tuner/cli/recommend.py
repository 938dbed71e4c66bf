from tuner.cli.output import say, show, show_json
from tuner.export.lists import write_lists
from tuner.export.options import RecommendSettings


def recommend(settings: RecommendSettings, as_json: bool) -> None:
    """Write lists from an export, leaving out every item that a user is known to have."""
    counts = write_lists(settings, say)
    if as_json:
        show_json({"out": str(settings.out), **counts})
    else:
        show(f"Wrote {counts['rows']:,} rows for {counts['users']:,} users to {settings.out}")
