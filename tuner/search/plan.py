"""From settings to a checked plan. Wrong input is found here, before Ray starts."""

from __future__ import annotations

import math
import re
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tuner import machine
from tuner.errors import InputError
from tuner.evaluation.baselines import located
from tuner.evaluation.single import check_times, extended, load_task
from tuner.evaluation.task import Task, asks_ratings
from tuner.evaluation.weighting import suited
from tuner.outputs import is_free
from tuner.results.budget import Budget
from tuner.results.goal import EVERY_GROUP, Goal
from tuner.results.space import Space, assign, target_of
from tuner.results.stored import StoredRun
from tuner.search.resources.admission import admit
from tuner.search.resources.memory import Memory
from tuner.settings import SearchSettings
from tuner_metrics import parse_metric
from tuner_metrics.base import MOST_GROUPS
from tuner_models import BY_NAME_ONLY, MODELS, RERANKERS, model_class
from tuner_models.base import Model, Shape
from tuner_models.weighting import Weighting

if TYPE_CHECKING:
    from tuner.data import Loaded


@dataclass(frozen=True)
class Plan:
    """All that a search needs. Callers may change it with `dataclasses.replace`."""

    settings: SearchSettings
    data_name: str
    task: Task
    goal: Goal
    spaces: Sequence[Space]
    baseline: str
    budget: Budget
    memory: Memory
    largest_model: float  # samplers pass over a model that needs more bytes
    started: float  # when the time budget began, moved on by the pauses of a resumed run
    notes: Sequence[str]
    data_notes: Sequence[str]  # what was read, dropped and split
    # Compare models: each gets equal worker seconds, or equal trials where time is no limit, and
    # its sampler works on its own front.
    fair: bool = False
    refit_task: Callable[[], Task] | None = None  # with validation in train, if that is wanted
    # Called on the finished run; the files that they list go to MLflow.
    drawings: Sequence[Callable[[StoredRun], list[Path]]] = ()
    command: str = "search"  # recorded, so that `tuner resume` ends a run as its command would
    resumed: bool = False  # `settings.out` holds the run so far
    waits: list[float] = field(default_factory=list)  # the seconds spent without any node

    @property
    def spent(self) -> float:
        """The seconds that count towards the time budget."""
        return time.time() - self.started - sum(self.waits)

    def fits(self, model: Model) -> bool:
        return model.memory(self.memory.shape) <= self.largest_model

    def trial_seconds(self, slots: int) -> float | None:
        # Halving ends poor trainings, so the good ones need not leave them time.
        trained = 0 if self.settings.halving else sum(space.trained for space in self.spaces)
        return self.budget.share(slots, 3 * len(self.spaces) if self.fair else 2 * trained)


def prepare(
    settings: SearchSettings,
    spaces: Sequence[Space] | None = None,
    rerankers: Sequence[Space] = (),
    weighting: Space | None = None,
    *,
    adapt: bool = True,
) -> Plan:
    """Check the settings and read the data. The spaces stand in for the flags that name them.

    Without `adapt`, their ranges are not adapted to the data's size.
    """
    started = time.time()
    goal = Goal.of(settings)
    metrics = goal.metrics
    rated = asks_ratings(metrics)
    own_baselines = ["biases"] if rated else ["trending", "popularity"]
    goal.check_references([*own_baselines, *located(settings.baseline)])
    _check_flags(settings)
    named = spaces or [Space.of(text) for text in dict.fromkeys(settings.models)]
    spaces, left_out = _suitable(named, metrics, settings.set)
    bonus, *own = rerankers or Space.of_rerankers(
        settings.rerankers or _serving(metrics), settings.flat
    )
    if len({each.name for each in (*spaces, *own)}) < len(spaces) + len(own):
        raise InputError("Two models or re-rankers have the same name. Rename one's class.")
    assigned = assign([*spaces, *own, weighting or Space.of_weighting()], settings.set)
    spaces, own, weighting = assigned[: len(spaces)], assigned[len(spaces) : -1], assigned[-1]
    for space in assigned:
        space.build(space.defaults())  # so that a wrong --set is refused before any reading

    loaded, task = load_task(settings, metrics, [bonus, *own])
    if not task.split.val.nnz:
        raise InputError(
            "A search decides on validation, and this split leaves none. "
            "Give it a share, as in --split 80/10/10, or use more data."
        )
    task.weighting, timed = suited(weighting, task), task.split.times is not None
    if not ((timed and task.rules > 1) or rated):
        own_baselines.remove("trending")
    baseline = own_baselines[0]
    goal.check_references([*own_baselines, *task.baselines])
    check_times(named, task)
    spaces = [space for space in spaces if timed or not space.model.needs_times]
    shape = Shape.of(task.split.train)
    notes = [*loaded.notes, *_unlike_parts(task, goal), *_tail_cap(task, goal)]
    grown = {space.name for space in spaces if adapt and space.suited(shape) != space}
    spaces = [space.suited(shape) if space.name in grown else space for space in spaces]
    if settings.sampler == "grid":
        spaces = [space.gridded() for space in spaces]
    models = {space.name: space.build(space.defaults()) for space in spaces}
    memory, largest, too_large = admit(settings, Memory.of(settings, task), models, bool(named))
    if too_large:
        sizes = [f"{name} at {need / 1e9:,.1f} GB" for name, need in too_large.items()]
        left_out["too large for the memory limit, which --memory sets"] = sizes
    spaces = [space for space in spaces if space.name not in too_large]
    if not spaces:
        raise InputError(
            f"No model gives all of {', '.join(metrics)} and fits in memory. "
            "`tuner list` shows what each gives: choose other metrics, less data or more --memory."
        )
    spaces = sorted(spaces, key=lambda each: (each.trained, models[each.name].effort(shape)))
    notes.append(f"Models: {', '.join(space.name for space in spaces)}")
    notes += [f"Left out: {', '.join(names)} ({why})" for why, names in left_out.items()]
    if changed := [space.name for space in spaces if space.name in grown]:
        notes.append(f"Ranges are adapted to data of this size: {', '.join(changed)}")

    if swept := [key for key in Weighting.switches if key in task.weighting.searched]:
        notes.append(f"Tried on each promising fit: {', '.join(swept)}")

    budget = Budget(settings.trials, settings.time)
    if budget == Budget() and settings.sampler != "grid":
        budget = Budget.default(shape)
        notes.append(f"Budget: {budget}, the default for this size; --time and --trials set it")
    elif settings.sampler == "grid":
        size = math.fsum(space.size for space in spaces)
        notes.append(f"Budget: {budget}; the grid has {size:,.0f} configurations")
    else:
        notes.append(f"Budget: {budget}")
    _check_constraints(task, goal, baseline)
    refits = timed if settings.refit is None else settings.refit
    name = settings.name or loaded.name
    return Plan(
        settings,
        name,
        task,
        goal,
        spaces,
        baseline,
        budget,
        memory,
        largest,
        started,
        notes,
        loaded.notes,
        fair=settings.equal,
        refit_task=partial(_through_validation, loaded, task, settings) if refits else None,
    )


def _serving(metrics: Sequence[str]) -> list[str]:
    """The re-rankers for these metrics. The bonus serves any that the others leave."""
    wanted = {
        spec.name
        for spec in map(parse_metric, metrics)
        if spec.task == "ranking" and (spec.grouped or not spec.accuracy)
    }
    found = [name for name in RERANKERS if wanted & set(model_class(name).serves)]
    left = wanted.difference(*(model_class(name).serves for name in found))
    return ["bonus"] * bool(left or not found) + found


def _through_validation(loaded: Loaded, task: Task, settings: SearchSettings) -> Task:
    return extended(loaded, task, settings, loaded.through_validation(settings.data_seed))


def _check_constraints(task: Task, goal: Goal, baseline: str) -> None:
    if task.baselines and not task.needs_ranking:
        raise InputError(
            "--baseline gives lists, and this search measures ratings alone. Add ndcg."
        )
    for each in goal.constraints:
        if each.metric == EVERY_GROUP and len(task.group_names) > MOST_GROUPS:
            raise InputError(
                f"--require {each}: there are {len(task.group_names)} user groups, and it takes "
                f"{MOST_GROUPS} at most. Merge some, or bound worst_ndcg."
            )
        spec = parse_metric(each.measured)
        if (each.reference in task.baselines and spec.task != "ranking") or (
            each.reference == baseline and spec.name == "sparsity"
        ):
            raise InputError(f"--require {each}: {each.reference} has no {spec}. Give a number.")


def _suitable(
    named: Sequence[Space], metrics: Sequence[str], assignments: Sequence[str]
) -> tuple[list[Space], dict[str, list[str]]]:
    """The models to search, and the names of those left out under each reason."""
    for space in named:
        space.check_suits(metrics)
    spaces, left_out = [], dict[str, list[str]]()
    spared = set(BY_NAME_ONLY)
    for line in assignments:  # a model that --set is meant for is searched too
        name, key = target_of(line)
        owners = {x for x in MODELS if key in model_class(x).model_fields and name in ("", x)}
        spared -= owners if owners <= set(BY_NAME_ONLY) else set()
    for space in named or map(Space.of, MODELS):
        if metric := space.lacks(metrics):
            left_out.setdefault(f"cannot produce {metric}", []).append(space.name)
        elif not named and space.name in spared:
            left_out.setdefault("rarely of use; name them in --models", []).append(space.name)
        else:
            spaces.append(space)
    return spaces, left_out


def _check_flags(settings: SearchSettings) -> None:
    if not settings.validation:
        raise InputError("--no-validation: a search decides on validation. It suits `tuner fit`.")
    out = settings.out
    if out and not is_free(out):
        raise InputError(f"--out {out} exists, and a run is never overwritten. Name a new folder.")
    if settings.ranks > 1 and settings.gpus_per_trial:
        raise InputError(
            f"--ranks {settings.ranks} trains on CPU processes, and --gpus-per-trial on GPUs, "
            "with one rank for each. Give one of the two."
        )
    if settings.cluster:
        _check_address(settings.cluster)
        return
    if settings.cpus_per_trial * settings.ranks > machine.cores():
        ranks = f" for each of --ranks {settings.ranks}" if settings.ranks > 1 else ""
        raise InputError(
            f"--cpus-per-trial {settings.cpus_per_trial}{ranks}: this machine has "
            f"{machine.cores()} cores. Ask for no more than that."
        )
    if settings.gpus_per_trial and not machine.may_have_gpu():
        raise InputError(
            f"--gpus-per-trial {settings.gpus_per_trial}: this machine has no GPU that torch can "
            "use. Leave the flag out."
        )


def _check_address(address: str) -> None:
    """Ray itself would retry a dead address for many minutes."""
    if address == "auto":
        return
    way_out = "Give the head node's host:port, or auto, or local for a Ray of the search's own."
    match = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InputError(f"--address {address} is not an address. {way_out}")
    try:
        socket.create_connection((match[1], int(match[2])), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--address {address} does not answer ({error}). {way_out}") from None


def _unlike_parts(task: Task, goal: Goal) -> list[str]:
    from tuner.data.likeness import differences

    if not (found := differences(task.split, goal.compares_groups)):
        return []
    return [
        f"Validation will not predict test well, as the two are unlike: {'; '.join(found)}. "
        "For parts that are alike, split afresh with --resplit --split 80/10/10."
    ]


def _tail_cap(task: Task, goal: Goal) -> list[str]:
    caps = {
        name: task.tail_cap(spec.cutoff)
        for name in goal.named
        if (spec := parse_metric(name)).name == "aplt"
    }
    for each in goal.constraints:
        if each.at_least and not each.reference and each.bound > caps.get(each.metric, math.inf):
            raise InputError(
                f"--require {each}: APLT is at most {caps[each.metric]:.4f} on this data. "
                "Ask for less, or give a larger tail with --tail."
            )
    why = "the long tail has too few items to fill a list"
    return [
        f"{name.upper()} is at most {cap:.4f} here, as {why}"
        for name, cap in caps.items()
        if cap < 1
    ]
