from tuner.cli.output import say, show, show_json
from tuner.settings import DataSettings

_PREPARING = {"split", "split_by", "min_rating", "k_core", "user_core", "item_core", "out"}


def data(settings: DataSettings, as_json: bool) -> None:
    """Show how a data set is read, and what filters leave of it. --out writes its split."""
    from tuner.data import write_split
    from tuner.data.loading import describe, describe_and_load

    prepared = []
    if settings.model_dump(include=_PREPARING, exclude_defaults=True):
        facts, loaded = describe_and_load(settings)
        prepared = [line for line in loaded.notes if line not in facts["notes"]]
        if settings.out:
            write_split(loaded.split, settings.out)
            prepared.append(f"Wrote the split to {settings.out}")
    else:
        facts = describe(settings)
    if as_json:
        show_json(facts)
    else:
        for line in facts["notes"]:
            show(line)
    for line in prepared:
        say(line)
