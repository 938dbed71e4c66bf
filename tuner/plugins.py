"""Users' own models, re-rankers and metrics, named as `file.py:Name`, here and on workers."""

import hashlib
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tuner import siblings
from tuner.errors import InputError, SearchError, suggest
from tuner_metrics.base import BAND, GROUP, METRICS, PLUGINS, Metric, parse_metric
from tuner_models import BUILT_IN, MODELS, RERANKERS, model_class
from tuner_models.base import Configurable, Model

_FILES: dict[str, tuple[bytes, ModuleType]] = {}
_IMPORTS: dict[str, siblings.Modules] = {}  # of each file that was read here
# A name in a file, then any cut-off or bound.
_METRIC = re.compile(r"\s*(?P<file>.*\.py):(?P<name>[^@<>=\s]*)(?P<rest>.*)")
_RECORDED = ("summary", "maximise", "task", "accuracy", "grouped", "source")


def locate(text: str, kind: type[Configurable] = Model) -> tuple[str, str]:
    """The short name of a model or re-ranker, and a source that `load` finds from any folder."""
    known, noun = (MODELS, "model") if kind is Model else (RERANKERS, "re-ranker")
    if text in known:
        return text, text
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Unknown {noun} {text!r}. {suggest(text, known)}")
    load(source := _source(file, name), kind)
    return name, source


def _source(file: str, name: str) -> str:
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(f"{file}:{name}: there is no file {file}. Give it as path/file.py:Name.")
    return f"{path.resolve()}:{name}"


def load(source: str, kind: type[Configurable] = Configurable) -> type[Any]:
    if source in BUILT_IN:
        return model_class(source)
    file, _, name = source.rpartition(":")
    classes = {
        key: found
        for key, found in vars(run_file(file)).items()
        if isinstance(found, type) and issubclass(found, kind) and not isabstract(found)
    }
    if name not in classes:
        wanted = "a tuner_models.Model with `fit`, an Embedding with `encoder` or a TorchModel"
        wanted = wanted if kind.__name__ != "Reranker" else "a tuner_models.rerank.base.Reranker"
        hint = suggest(name, classes) if classes else ""
        raise InputError(f"{file} must define {name} as {wanted}. {hint}".rstrip())
    return classes[name]


def name_metrics(texts: Iterable[str]) -> dict[str, str]:
    """Load the metric of each `file.py:name@10>=3`, and map that text to `name@10>=3`."""
    named, sources = {}, dict[str, str]()
    for text in texts:
        if match := _METRIC.fullmatch(text):
            source = _source(match["file"], match["name"])
            name = load_metric(source)
            if sources.setdefault(name, source) != source:
                raise InputError(f"{sources[name]} and {source} have one name. Rename either.")
            named[text] = name + match["rest"]
    return named


def load_metric(source: str) -> str:
    """Make a metric known to `parse_metric`, and give its name."""
    file, _, function = source.rpartition(":")
    name = function.lower()
    if name in METRICS or re.fullmatch(rf"({GROUP}|{BAND})\d+", name):
        raise InputError(f"{source}: {name} is a built-in metric. Give yours another name.")
    found = getattr(getattr(run_file(file), function, None), "metric", None)
    if not isinstance(found, Metric) or found.task not in ("ranking", "rating"):
        raise InputError(
            f"{file} must define {function or 'the metric'} as a function of lists or rating "
            "errors under @tuner_metrics.base.metric(maximise=...)."
        )
    PLUGINS[name] = replace(found, formula=_checked(found, file, name), source=source)
    return name


def _checked(metric: Metric, file: str, name: str) -> Callable[[Any], Any]:
    def formula(given: Any) -> Any:
        import torch

        assert metric.formula
        try:
            values = metric.formula(given)
        except Exception as error:
            raise SearchError(f"The metric {name} raised {_told(error, file)}.") from error
        like = given.items[:, 0, 0] if metric.task == "ranking" else given[..., 0]
        if not isinstance(values, torch.Tensor) or values.shape != like.shape:
            raise SearchError(
                f"The metric {name} must return a tensor of shape {list(like.shape)}, with one "
                f"value for each set of {'lists' if metric.task == 'ranking' else 'errors'}, and "
                f"gave {getattr(values, 'shape', type(values).__name__)}."
            )
        return values.to(like.device, torch.float64)

    return formula


def describe_metrics(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """What a run folder records of the plug-ins among `names`."""
    return {
        spec.name: {key: getattr(spec.metric, key) for key in _RECORDED}
        for spec in map(parse_metric, names)
        if spec.name in PLUGINS
    }


def declare_metrics(record: Mapping[str, Any]) -> None:
    """Make a run's metrics known by name and direction, without running or needing their files."""
    for key in ("objectives", "require", "metrics"):
        if ".py:" in str(record["settings"].get(key)):  # validating these would run the file
            raise ValueError(f"{key} names a file")
    for name, facts in record.get("metrics", {}).items():
        if name not in PLUGINS or describe_metrics([name])[name] != facts:
            PLUGINS[name] = Metric(**{key: facts[key] for key in _RECORDED})


def reload_metrics(record: Mapping[str, Any]) -> None:
    """Load a run's metrics from their files, to measure further trials with."""
    for name, facts in record.get("metrics", {}).items():
        now = describe_metrics([load_metric(facts["source"])])[name]
        for key in ("maximise", "task", "accuracy", "grouped"):
            if now[key] != facts[key]:
                raise InputError(
                    f"This run's metric {name} had {key}={facts[key]}, and {now['source']} "
                    f"now has {now[key]}. Change it back, or start a new search."
                )


class Code(NamedTuple):
    """Users' code, for a process whose disk may lack it."""

    sources: dict[str, bytes]  # each plug-in file, then each metric in use
    imported: siblings.Modules


def loaded() -> Code:
    """What this process has run."""
    files = {file: content for file, (content, _) in _FILES.items()}
    metrics = (metric.source for metric in PLUGINS.values() if metric.formula)
    sources = files | {source: files[source.rpartition(":")[0]] for source in metrics}
    return Code(sources, dict(siblings.KNOWN))


def paths() -> list[Path]:
    return [*map(Path, _FILES), *(Path(file) for file, _ in siblings.KNOWN.values())]


def digests(sources: Mapping[str, str]) -> dict[str, str]:
    """For those of these names whose source is a plug-in, a checksum of its file.

    Under `name:module`, there is one for each file beside it that it imports.
    """
    files = {
        name: each.rpartition(":")[0] for name, each in sources.items() if each not in BUILT_IN
    }
    contents = {}
    for name, file in files.items():
        run_file(file)
        contents[name] = _FILES[file][0]
        contents |= {f"{name}:{module}": x for module, (_, x) in _IMPORTS.get(file, {}).items()}
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def check_unchanged(record: Mapping[str, Any], sources: Mapping[str, str]) -> None:
    """Refuse a plug-in whose files are not those that a run recorded."""
    for key, digest in digests(sources).items():
        if record["plugins"].get(key, digest) != digest:
            name, _, module = key.partition(":")
            file = siblings.KNOWN[module][0] if module else sources[name].rpartition(":")[0]
            raise InputError(
                f"{file} has changed since this run began, so {name} "
                "may no longer be what its trials measured. Undo that, or start a new search."
            )


def receive(code: Code) -> None:
    """Take what the driver has `loaded`."""
    siblings.offer(code.imported)
    for source, content in code.sources.items():
        if source.rpartition(":")[0] in code.sources:
            load_metric(source)
        else:
            run_file(source, content)


def run_file(file: str, content: bytes | None = None) -> ModuleType:
    """Import a file by its absolute path, once for the process."""
    if file not in _FILES:
        name = f"tuner_plugin_{hashlib.sha256(file.encode()).hexdigest()[:12]}"
        if content is None and not Path(file).is_file():
            raise InputError(f"The plug-in {file} is no longer there. Put that file back.")
        try:
            if content is None:
                content = Path(file).read_bytes()
                _IMPORTS[file] = siblings.imported_by(content, Path(file).parent)
                siblings.offer(_IMPORTS[file])
            spec = spec_from_file_location(name, file, loader=siblings.Loader(file, content))
            assert spec and spec.loader
            sys.modules[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{file} must be importable, but raised {_told(error, file)}."
            ) from error
        _FILES[file] = content, module
    return _FILES[file][1]


def _told(error: BaseException, file: str) -> str:
    """The error, and the line of the user's file that it came through."""
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
