"""Turns a settings class into a command's flags, so that each is declared once."""

from collections.abc import Callable
from contextlib import nullcontext
from inspect import Parameter, Signature, get_annotations
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tuner.cli.output import json_alone
from tuner.errors import InputError
from tuner.settings import read_config, resolve

JSON = typer.Option("--json", help="Print one JSON object on standard output.")
CONFIG = typer.Option(metavar="FILE", help="A YAML file of flags. Flags given here win.")


def command(
    action: Callable[[Any, bool], None], argument: str | None = None
) -> Callable[..., None]:
    """Wrap `action(settings, as_json)`. The field named `argument` may also be given bare."""
    kind: type[BaseModel] = get_type_hints(action)["settings"]

    def run(config: Path | None, json: bool, path: Any = None, **given: Any) -> None:
        flags = {name: value for name, value in given.items() if value not in (None, [])}
        if argument and path not in (None, []):
            flags[argument] = path
        keys = read_config(config) if config else {}
        if not isinstance(as_json := keys.pop("json", False), bool):
            raise InputError(f"json: {as_json} in {config} must be true or false.")
        if "no_validation" in keys:
            keys["validation"] = not keys.pop("no_validation")
        with json_alone() if json or as_json else nullcontext():
            action(resolve(kind, keys, flags), json or as_json)

    # A command's own flags come first in its help, then those that it inherits.
    own_first = (name for base in kind.__mro__ for name in get_annotations(base))
    shown = {
        name: each for name, each in kind.model_fields.items() if "hidden" not in each.metadata
    }
    fields = {name: shown[name] for name in own_first if name in shown}
    types: dict[str, Any] = {name: _flag(name, field) for name, field in fields.items()}
    types |= {"config": Annotated[Path | None, CONFIG], "json": Annotated[bool, JSON]}
    if argument:
        bare = typer.Argument(help=fields[argument].description)
        types["path"] = Annotated[_text(fields[argument]), bare]
    parameters = [
        Parameter(
            name, Parameter.KEYWORD_ONLY, annotation=hint, default=False if name == "json" else None
        )
        for name, hint in types.items()
    ]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__, run.__doc__, run.__name__ = types, action.__doc__, action.__name__
    return run


def _flag(name: str, field: FieldInfo) -> Any:
    """A flag arrives as text, or None if absent; the settings class parses and checks it."""
    flag, text, default = name.replace("_", "-"), field.description or "", field.default
    if field.annotation in (bool, bool | None):
        return Annotated[bool | None, typer.Option(f"--{flag}/--no-{flag}", help=text)]
    if not field.is_required() and default not in (None, ()):
        text += f"  [default: {','.join(default) if isinstance(default, tuple) else default}]"
    option = typer.Option(f"--{flag}", help=text, metavar="VALUE")
    return Annotated[_text(field), option]


def _text(field: FieldInfo) -> Any:
    return list[str] | None if "repeatable" in field.metadata else str | None
