"""What may be tried for one model or re-ranker: its own ranges, changed by `--set`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from tuner import plugins
from tuner.errors import InputError, broken_rule, suggest
from tuner.results.point import PLAIN, Params
from tuner_metrics import parse_metric
from tuner_models.base import Choice, Configurable, Model, Range, Shape
from tuner_models.rerank.base import Reranker
from tuner_models.weighting import Weighting

GRID_LEVELS = 5
BLEND = "blend"


@dataclass(frozen=True)
class Space:
    """A hyperparameter that is neither searched nor fixed keeps its default."""

    name: str
    source: str
    searched: Mapping[str, Range | Choice]
    fixed: Params
    start: Params = field(default_factory=dict)  # tried first, in place of the defaults
    limit: int | None = None  # the most trials of this model

    @classmethod
    def of(cls, text: str, kind: type[Configurable] = Model) -> Space:
        name, source = plugins.locate(text, kind)
        return cls(name, source, plugins.load(source).space(), {})

    @classmethod
    def of_rerankers(cls, texts: Iterable[str], flat: bool) -> list[Space]:
        """The bonus comes first, and has a limit of no settings if it is not among `texts`."""
        found = [cls.of(text, Reranker) for text in dict.fromkeys(texts) if text != PLAIN]
        own = [each for each in found if each.source != "bonus"]
        limit = 0 if len(own) == len(found) else None
        return [cls("bonus", "bonus", {}, {"flat": flat}, limit=limit), *own]

    @classmethod
    def of_weighting(cls, searched: bool = True) -> Space:
        return cls("weighting", "weighting", Weighting.space() if searched else {}, {})

    @classmethod
    def named(cls, name: str, among: Iterable[Space] = ()) -> Space:
        """The space of a trial's model. A baseline and a blend have none among those searched."""
        return next((each for each in among if each.name == name), cls(name, name, {}, {}))

    @classmethod
    def grid(cls, text: str, values: Mapping[str, Sequence[Any]]) -> Space:
        """Exactly the product of `values`, with everything else at its default."""
        return cls(*plugins.locate(text), {key: Choice(*each) for key, each in values.items()}, {})

    @classmethod
    def restore(cls, described: Mapping[str, Any]) -> Space:
        """The inverse of `describe`."""
        searched = {
            key: Choice(*domain) if isinstance(domain, list) else Range(**domain)
            for key, domain in described["searched"].items()
        }
        return cls(**{**described, "searched": searched})

    @property
    def model(self) -> type[Any]:
        return plugins.load(self.source)

    @property
    def trained(self) -> bool:
        return "epochs" in self.model.model_fields

    @property
    def size(self) -> float:
        """How many trials there can be: without a limit, infinite if a range is of reals."""
        return min(math.prod(map(_count, self.searched.values())), self.limit or math.inf)

    def defaults(self) -> Params:
        """The searched hyperparameters' defaults, moved into the space where they lie outside."""
        first = {key: info.default for key, info in self.model.model_fields.items()} | self.start
        return {key: _nearest(first[key], domain) for key, domain in self.searched.items()}

    def portfolio(self, shape: Shape) -> list[Params]:
        """The model's known good settings, as far as they lie in this space."""
        return [
            self.defaults() | each
            for each in self.model.portfolio(shape)
            if all(
                key in self.searched and _nearest(value, self.searched[key]) == value
                for key, value in each.items()
            )
        ]

    def suited(self, shape: Shape) -> Space:
        """For data of this size. The changes go together, so setting one keeps all as they are."""
        own, changes = self.model.space(), self.model.suited(shape)
        if any(key in self.fixed or self.searched.get(key) is not own.get(key) for key in changes):
            return self
        searched = {**self.searched, **{key: domain for key, (_, domain) in changes.items()}}
        start = {key: first for key, (first, _) in changes.items()} | self.start
        return replace(self, searched=searched, start=start)

    def build(self, params: Params) -> Any:
        try:
            return self.model(**self.fixed, **params)
        except ValidationError as error:
            raise InputError(
                f"{self.name} with {self.fixed | params}: {broken_rule(error)}"
            ) from None

    def gridded(self) -> Space:
        """Each range as a few evenly spaced values, the one nearest the default moved onto it."""
        defaults = self.defaults()
        searched = {
            key: _levels(domain, defaults[key]) if isinstance(domain, Range) else domain
            for key, domain in self.searched.items()
        }
        return replace(self, searched=searched)

    def lacks(self, metrics: Iterable[str]) -> str | None:
        """The first of `metrics` that this model cannot give."""
        for spec in map(parse_metric, metrics):
            if spec.name == "sparsity" and not self.model.has_sparsity:
                return spec.name
            if spec.task != "fit" and spec.task not in self.model.tasks:
                return spec.name
        return None

    def check_suits(self, metrics: Iterable[str]) -> None:
        if metric := self.lacks(metrics):
            raise InputError(
                f"{self.name} has no {metric}. `tuner list` shows what each model gives: "
                "choose another model or another metric."
            )

    def describe(self) -> dict[str, Any]:
        searched = {
            key: list(domain) if isinstance(domain, Choice) else vars(domain)
            for key, domain in self.searched.items()
        }
        return vars(self) | {"searched": searched}

    def _with(self, key: str, text: str, single: bool) -> Space:
        searched = {name: domain for name, domain in self.searched.items() if name != key}
        fixed = {name: value for name, value in self.fixed.items() if name != key}
        if ".." in text:
            domain: Range | Choice = self._range(key, text)
        else:
            values = (self._value(key, part) for part in text.strip("[]").split(","))
            domain = Choice(*dict.fromkeys(values))
        if isinstance(domain, Choice) and len(domain) == 1:
            fixed[key] = domain[0]
        elif single:
            raise ValueError("fit takes one value. Use `tuner search` for a range or a list.")
        else:
            searched[key] = domain
        return replace(self, searched=searched, fixed=fixed)

    def _range(self, key: str, text: str) -> Range:
        bounds, _, scale = text.partition(":")
        low, high = (self._value(key, part) for part in bounds.split("..", 1))
        if not ({type(low), type(high)} <= {int, float} and low < high):
            raise ValueError("a range runs from a lower number to a higher, as in 1e-4..1e-2.")
        if scale not in ("", "log", "linear") or (scale == "log" and low <= 0):
            raise ValueError("a range may end in :linear, or in :log if it lies above 0.")
        own = self.model.space().get(key)
        log = scale == "log" if scale else isinstance(own, Range) and own.log and low > 0
        return Range(low, high, log)

    def _value(self, key: str, text: str) -> Any:
        info = self.model.model_fields[key]
        kind: Any = Annotated[info.annotation, info]
        adapter = TypeAdapter(kind, config={"allow_inf_nan": False})
        text = text.strip()
        try:
            return adapter.validate_python(text)
        except ValidationError as error:
            # A literal number, or None, is never parsed from text.
            spelt = None if text.lower() in ("none", "null") else _number(text)
            try:
                return adapter.validate_python(spelt)
            except ValidationError:
                raise ValueError(broken_rule(error)) from None


def assign(spaces: Sequence[Space], lines: Iterable[str], *, single: bool = False) -> list[Space]:
    """Apply `--set` lines. One with no model's name goes to each model with that hyperparameter."""
    named = {space.name: space for space in spaces}
    for line in lines:
        (name, key), (_, equals, text) = target_of(line), line.partition("=")
        try:
            if not equals:
                raise ValueError("write it as model.hyperparameter=value.")
            if name and name not in named:
                raise ValueError(f"{name} is not among the models in use. {suggest(name, named)}")
            chosen = [named[name]] if name else list(named.values())
            known = {key: None for space in chosen for key in space.model.model_fields}
            if key not in known:
                raise ValueError(f"there is no hyperparameter {key}. {suggest(key, known)}")
            for space in chosen:
                if key in space.model.model_fields:
                    named[space.name] = space._with(key, text.strip(), single)
        except ValueError as error:
            raise InputError(f"--set {line}: {error}") from None
    return list(named.values())


def target_of(line: str) -> tuple[str, str]:
    """The model that a `--set` line names, if any, and its hyperparameter."""
    name, _, key = line.partition("=")[0].strip().rpartition(".")
    return name, key


def spell(domain: Range | Choice) -> str:
    """A range or a list as `--set` reads it."""
    if isinstance(domain, Choice):
        return ",".join(map(str, domain))
    return f"{domain.low}..{domain.high}:{'log' if domain.log else 'linear'}"


def is_whole(domain: Range) -> bool:
    return isinstance(domain.low, int) and isinstance(domain.high, int)


def between(domain: Range | Choice, share: float) -> Any:
    """The value a `share` of the way along a range, or through the choices."""
    if isinstance(domain, Choice):
        return domain[int(share * len(domain))]
    low, high = domain.low, domain.high
    value = low * (high / low) ** share if domain.log else low + (high - low) * share
    return _nearest(round(value) if is_whole(domain) else float(f"{value:.12g}"), domain)


def _number(text: str) -> float | str:
    try:
        return float(text) if "." in text else int(text)
    except ValueError:
        return text


def _count(domain: Range | Choice) -> float:
    if isinstance(domain, Choice):
        return len(domain)
    return domain.high - domain.low + 1 if is_whole(domain) else math.inf


def _nearest(value: Any, domain: Range | Choice) -> Any:
    numeric = isinstance(value, int | float)
    if isinstance(domain, Range):
        return min(max(value, domain.low), domain.high) if numeric else between(domain, 0.5)
    if value in domain:
        return value
    numbers = [each for each in domain if isinstance(each, int | float)]
    return min(numbers, key=lambda each: abs(each - value)) if numeric and numbers else domain[0]


def _levels(domain: Range, default: float) -> Choice:
    levels = [between(domain, step / (GRID_LEVELS - 1)) for step in range(GRID_LEVELS)]
    moved = _nearest(default, Choice(*levels))
    return Choice(*dict.fromkeys(default if level == moved else level for level in levels))
