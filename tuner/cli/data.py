from tuner.cli.output import say, show, show_json
from tuner.settings import DataSettings


def data(settings: DataSettings, as_json: bool) -> None:
    """Show how a data set is read, and with --out write its split."""
    from tuner.data import describe, load, write_split

    facts = describe(settings)
    if settings.out:
        loaded = load(settings)
        write_split(loaded.split, settings.out)
        for line in *loaded.notes, f"Wrote the split to {settings.out}":
            say(line)
    if as_json:
        show_json(facts)
    else:
        for line in facts["notes"]:
            show(line)
