"""Models by name: the built-in ones, and users' own as `file.py:Name`."""

import hashlib
import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract
from pathlib import Path
from types import ModuleType

from tuner.errors import InputError
from tuner.settings import suggest
from tuner_models import MODELS, Model, model_class


def locate(text: str) -> tuple[str, str]:
    """A model's short name, and a source that `load_model` finds from any folder."""
    if text in MODELS:
        return text, text
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Unknown model {text!r}. {suggest(text, MODELS)}")
    if not Path(file).is_file():
        raise InputError(f"Model {text}: there is no file {file}. Give it as path/file.py:Name.")
    return name, f"{Path(file).resolve()}:{name}"


def load_model(source: str) -> type[Model]:
    if source in MODELS:
        return model_class(source)
    file, _, name = source.rpartition(":")
    found = getattr(_run_file(file), name, None)
    if not (isinstance(found, type) and issubclass(found, Model)) or isabstract(found):
        raise InputError(f"{file} must define {name} as a tuner_models.Model with a fit method.")
    return found


@cache
def _run_file(file: str) -> ModuleType:
    name = f"tuner_plugin_{hashlib.sha256(file.encode()).hexdigest()[:12]}"
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{file} must be importable, but raised {error!r}.") from error
    return module
