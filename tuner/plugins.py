"""Users' own models, re-rankers and metrics, named as `file.py:Name`, here and on workers."""

import hashlib
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.abc import SourceLoader
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract
from pathlib import Path
from types import ModuleType
from typing import Any

from tuner.errors import InputError, SearchError, suggest
from tuner_metrics.base import BAND, GROUP, METRICS, PLUGINS, Metric, parse_metric
from tuner_models import BUILT_IN, MODELS, RERANKERS, model_class
from tuner_models.base import Configurable, Model

_FILES: dict[str, tuple[bytes, ModuleType]] = {}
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
        wanted = "a tuner_models.Model with a fit method, or an Embedding with an encoder"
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


def loaded() -> dict[str, bytes]:
    """Each plug-in file that this process has run, then each metric in use, with its code."""
    files = {file: content for file, (content, _) in _FILES.items()}
    metrics = (metric.source for metric in PLUGINS.values() if metric.formula)
    return files | {source: files[source.rpartition(":")[0]] for source in metrics}


def paths() -> list[Path]:
    return list(map(Path, _FILES))


def digests(sources: Mapping[str, str]) -> dict[str, str]:
    """For those of these names whose source is a plug-in, a checksum of its file."""
    files = {
        name: each.rpartition(":")[0] for name, each in sources.items() if each not in BUILT_IN
    }
    for file in files.values():
        run_file(file)
    return {name: hashlib.sha256(_FILES[file][0]).hexdigest() for name, file in files.items()}


def check_unchanged(record: Mapping[str, Any], sources: Mapping[str, str]) -> None:
    """Refuse a plug-in whose file is not the one that a run recorded."""
    for name, digest in digests(sources).items():
        if record["plugins"].get(name, digest) != digest:
            raise InputError(
                f"{sources[name].rpartition(':')[0]} has changed since this run began, so {name} "
                "may no longer be what its trials measured. Undo that, or start a new search."
            )


def receive(sources: Mapping[str, bytes]) -> None:
    """Take what the driver has `loaded` on a worker, whose disk may lack the files."""
    for source, content in sources.items():
        if source.rpartition(":")[0] in sources:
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
            content = Path(file).read_bytes() if content is None else content
            spec = spec_from_file_location(name, file, loader=_Loader(file, content))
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


class _Loader(SourceLoader):
    """Imports from memory, with the source still there for tracebacks and `inspect`."""

    def __init__(self, file: str, content: bytes) -> None:
        self._file, self._content = file, content

    def get_filename(self, fullname: str) -> str:
        return self._file

    def get_data(self, path: str) -> bytes:
        return self._content
