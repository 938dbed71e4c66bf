"""One configuration, or one file of lists, scored with no Ray and no MLflow."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner import machine, plugins
from tuner.data.sources import find_files
from tuner.errors import InputError, SearchError
from tuner.evaluation import weighting
from tuner.evaluation.task import Task, asks_ratings
from tuner.outputs import check_output
from tuner.results.point import Point
from tuner.results.space import Space, assign
from tuner.settings import EvaluateSettings, EvaluationSettings, FitSettings
from tuner_metrics import METRICS, parse_metric
from tuner_metrics.base import BAND, GROUP
from tuner_models import ops
from tuner_models.base import Context, Model, Shape

if TYPE_CHECKING:
    from tuner.data import Loaded, Split


class Fitted(NamedTuple):
    name: str
    model: Model
    device: str
    point: Point


class Evaluated(NamedTuple):
    values: dict[str, float]
    bounds: dict[str, float]  # as a point's
    groups: dict[str, dict[str, Any]]  # by name: its key among the bounds, its nDCG, low and high
    baselines: dict[str, dict[str, float]]


def load_task(
    settings: EvaluationSettings, metrics: Iterable[str], rerankers: Sequence[Space] = ()
) -> tuple[Loaded, Task]:
    """The data, and how it is to be judged on `metrics` and those that the settings add."""
    from tuner.data import load, read_groups, read_tail

    metrics, names, rules = tuple(dict.fromkeys(metrics)), list[str](), settings.rules
    if settings.protocol == "audit" and settings.mask_validation is None:
        settings = settings.model_copy(update={"mask_validation": False})
    loaded = load(settings, asks_ratings(metrics))
    split, notes = loaded.split, loaded.notes
    groups = read_groups(settings.groups, split, notes, names, rules) if settings.groups else None
    owners, owner_names = _item_groups(settings, split, notes)
    task = Task(
        split,
        metrics,
        reported=settings.metrics,
        k=settings.k,
        protocol=settings.protocol,
        tail=read_tail(settings.tail, split, notes, rules) if settings.tail else None,
        groups=groups,
        group_names=names,
        item_groups=owners,
        item_group_names=owner_names,
        rules=rules,
        rerankers=rerankers or Space.of_rerankers([], False),
    )
    if texts := getattr(settings, "baseline", ()):
        from tuner.evaluation import baselines

        parts = [settings.part] if isinstance(settings, EvaluateSettings) else ["val", "test"]
        task.baselines = baselines.read(texts, task, parts, notes)
    return loaded, task


def extended(loaded: Loaded, task: Task, settings: EvaluationSettings, split: Split) -> Task:
    """For a split with more in train. Users keep their groups; --groups may give new ones one."""
    from tuner.data import read_groups, read_tail

    groups = np.full(len(split.users), -1)
    if settings.groups and loaded.late:
        names: list[str] = []
        given = read_groups(settings.groups, split, names=names)
        numbers = {name.casefold(): at for at, name in enumerate(task.group_names)}
        groups = np.array([*(numbers.get(name.casefold(), -1) for name in names), -1])[given]
    groups[: len(task.groups)] = task.groups
    tail = read_tail(settings.tail, split, rules=task.rules) if settings.tail else None
    owners, owner_names = _item_groups(settings, split, [])
    changes: dict[str, Any] = {"item_groups": owners, "item_group_names": owner_names}
    return replace(task, split=split, tail=tail, groups=groups, baselines={}, **changes)


def _item_groups(
    settings: EvaluationSettings, split: Split, notes: list[str]
) -> tuple[Any, list[str]]:
    from tuner.data import read_groups

    if not settings.item_groups:
        return None, []
    groups = read_groups(settings.item_groups, split, notes, names := list[str](), role="item")
    if len(names) < 2:
        raise InputError(f"--item-groups {settings.item_groups} has one group. Give two or more.")
    return groups, names


def fit(settings: FitSettings, say: Callable[[str], None] = lambda line: None) -> Fitted:
    """Train one configuration. Unless `epochs` is set, validation picks the epoch."""
    bonus, *own = Space.of_rerankers([settings.reranker], settings.flat)
    space, weights, *own = assign(
        [Space.of(settings.model), Space.of_weighting(searched=False), *own],
        settings.set,
        single=True,
    )
    strengths: dict[str, Any] = {
        "strength": settings.strength,
        "strength_group": settings.group_strengths,
    }
    if own and own[0].name == "prices" and settings.strength and not settings.group_strengths:
        own, strengths = assign(own, [f"strength={settings.strength}"], single=True), {}
    if (own or bonus.limit == 0) and any(strengths.values()):
        raise InputError(f"--reranker {settings.reranker} takes no strength. Leave that flag out.")
    reranker = own[0].build({}) if own else bonus.build(strengths)
    if getattr(reranker, "by_group", False) and not settings.item_groups:
        raise InputError("--set by_group=true needs groups of items. Add --item-groups FILE.")
    space.check_suits(settings.metrics)
    model = space.build({})
    check_device(settings.device)
    if settings.recs:
        check_output("--recs", settings.recs, chain(input_files(settings), plugins.paths()))
    rating = asks_ratings(settings.metrics)
    usual = "ndcg" if model.tasks[0] == "ranking" and not rating else "rmse"
    loaded, task = load_task(settings, [usual, "ndcg"] if settings.recs else [usual], [bonus, *own])
    for line in loaded.notes:
        say(line)
    task.weighting = weighting.suited(weights, task)
    check_times([space], task)
    shape = Shape.of(task.split.train)
    model = space.build(space.suited(shape).start)
    machine.check_memory(space.name, model, shape)
    if len(settings.group_strengths) not in (0, len(task.group_names)):
        raise InputError(
            f"--group-strengths has {len(settings.group_strengths)} values, and there are "
            f"{len(task.group_names)} user groups. Give one for each."
        )

    from tuner.evaluation.trial import fit_once

    device = choose_device(settings.device, say)
    ctx = Context(device, settings.seed, machine.cores(), cache=machine.shared_work())
    pick_epoch = settings.validation and "epochs" not in space.fixed
    try:
        point = fit_once(
            model, task, ctx, pick_epoch=pick_epoch, reranker=reranker, recs=settings.recs, say=say
        )
    except FloatingPointError as error:
        raise SearchError(f"{space.name} failed: {error}. A lower lr may help.") from None
    return Fitted(space.name, model, device, point)


def evaluate(
    settings: EvaluateSettings, say: Callable[[str], None] = lambda line: None
) -> Evaluated:
    """Score any system's lists against one part of the split."""
    specs = [parse_metric(name) for name in settings.metrics]
    for spec in specs:
        if spec.task != "ranking":
            raise InputError(f"--metrics {spec}: lists have only ranking metrics. Leave it out.")
    if settings.part == "val" and not settings.validation:
        raise InputError("--part val needs a validation part. Leave out --no-validation.")
    if not settings.recs.is_file():
        raise InputError(f"--recs {settings.recs}: there is no such file. Check the path.")
    loaded, task = load_task(settings, ["ndcg"])

    from tuner.data import read_recs
    from tuner.evaluation.trial import system_point

    longest = max([settings.k, *(spec.cutoff or 0 for spec in specs)])
    part = settings.part
    items, scores = read_recs(
        settings.recs,
        task.split,
        settings.k,
        loaded.notes,
        length=longest,
        masked=task.split.masks(part),
        order=settings.order,
    )
    for line in loaded.notes:
        say(line)
    if scores is None and any(spec.name == "umad_rat" for spec in specs):
        raise InputError(f"--metrics umad_rat needs scores, and {settings.recs} has none.")
    task.metrics = (
        *(n for n, metric in METRICS.items() if metric.task == "ranking"),
        *settings.metrics,
    )
    point = system_point(task, {part: (items, scores)})
    found = getattr(point, part)
    values = {name: found[name] for name in found if not name.startswith((GROUP, BAND))}
    task.check_plugins([values])
    for name in set(settings.metrics) - values.keys():
        raise InputError(
            f"--metrics {name} needs two user groups with {settings.part} items. Check --groups."
        )
    if not values["hr"]:
        say(
            f"Warning: no list holds a {part} item, so all accuracy is 0. Lists that mask those "
            f"items cannot be scored: `tuner recommend --part {part}` writes lists that can."
        )
    groups = {
        name: {"key": key, "ndcg": found[key]}
        | {end: point.bounds[f"{end}_{part}_{key}"] for end in ("low", "high")}
        for number, name in enumerate(task.group_names, 1)
        if (key := f"{GROUP}{number}") in found
    }
    others = {name: getattr(system_point(task, x), part) for name, x in task.baselines.items()}
    return Evaluated(values, point.bounds, groups, others)


def check_times(spaces: Iterable[Space], task: Task) -> None:
    for space in spaces:
        if space.model.needs_times and task.split.times is None:
            raise InputError(
                f"{space.name} needs a split by time, as it would see the future in any other. "
                "Add --split-by global-time, or choose another model."
            )


def input_files(settings: EvaluationSettings) -> Iterator[Path]:
    """Lazily, since finding a named data set may download it."""
    files = [
        *(find_files(settings.data, settings.rules) or {}).values(),
        settings.groups,
        settings.tail,
        settings.item_groups,
    ]
    yield from (file for file in files if file and file.exists())


def check_device(asked: str | None) -> None:
    if asked and not re.fullmatch(r"cpu|cuda(:\d+)?", asked):
        raise InputError(f"--device {asked}: it must be cpu, cuda or cuda:N.")


def choose_device(asked: str | None, say: Callable[[str], None]) -> str:
    """What was asked for, else a GPU that works, else the CPU."""
    check_device(asked)

    import torch

    gpus = torch.cuda.device_count()
    if asked and asked != "cpu" and int(asked.partition(":")[2] or 0) >= gpus:
        raise InputError(f"--device {asked}: torch sees {gpus} CUDA devices. Use --device cpu.")
    device = asked or ("cuda" if gpus else "cpu")
    if device == "cpu" or not (fault := ops.fault(device)):
        return device
    if asked:
        raise InputError(f"--device {asked} cannot be used ({fault}). Use --device cpu.")
    say(f"Using the CPU, as the GPU cannot be used: {fault}")
    return "cpu"
