"""Which models a search can afford, and the memory that its workers must leave them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tuner import machine
from tuner.errors import InputError
from tuner.search.resources.memory import DRIVER, Memory
from tuner.settings import SearchSettings
from tuner_models.base import Model

SMALL_MODEL = 200_000_000  # bytes; one of this size is tried however little memory is free


class Admission(NamedTuple):
    memory: Memory
    largest: float  # the bytes that one model may take
    left_out: dict[str, int]  # with their needs


def admit(
    settings: SearchSettings, memory: Memory, models: Mapping[str, Model], named: bool
) -> Admission:
    """Models that are `named` are refused, not left out, and workers give way to them."""
    needs = {name: model.memory(memory.shape) for name, model in models.items()}
    for name, model in models.items() if named else ():
        if settings.memory or not settings.cluster:
            machine.check_memory(name, model, memory.shape)
        if settings.memory and needs[name] > memory.for_model(1):
            raise _refusal(name, model, memory, settings.memory)
    if settings.cluster:
        # Its nodes are not known yet, so without a limit this machine stands in for them.
        largest = memory.for_model(1)
        room = largest if settings.memory else machine.free_memory() / 2
    else:
        wanted = machine.cores() // (settings.cpus_per_trial * memory.ranks)
        wanted = min(wanted, settings.workers or wanted)
        room = memory.for_model(1) if named and settings.memory else memory.offered(wanted)
        # A named model may pass the default limit, but not what is free.
        beyond = int(machine.free_memory() - DRIVER - memory.limit)
        trials = [
            memory.trial(model) - beyond * (needs[name] > room)
            for name, model in models.items()
            if named or needs[name] <= room
        ]
        memory = replace(memory, reserved=max([0, *trials]))
        largest = memory.for_model(memory.workers(wanted))
        if not settings.memory:
            largest = max(largest, SMALL_MODEL, *(needs.values() if named else ()))
            room = max(room, SMALL_MODEL)
    left_out = {name: need for name, need in needs.items() if need > room and not named}
    return Admission(memory, largest, left_out)


def _refusal(name: str, model: Model, memory: Memory, limit: int) -> InputError:
    lists, trial = memory.trial(None), memory.trial(model)
    rest = limit - memory.spare(1)
    return InputError(
        f"{name} needs --memory {math.ceil((trial + rest) / 1e8) / 10}GB or more here: "
        f"{(trial - lists) / 1e9:,.1f} GB to fit, {lists / 1e9:,.1f} for lists of "
        f"{memory.length} items, and {rest / 1e9:,.1f} for the data, Ray and one worker."
    )
