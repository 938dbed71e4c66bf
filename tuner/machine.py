"""What this machine offers: cores, memory, GPUs and a cache folder."""

import os
import shutil
from importlib.metadata import version
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from tuner.errors import InputError
from tuner_models.base import Model, Shape
from tuner_models.cache import Cache


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    return psutil.virtual_memory().available


def may_have_gpu() -> bool:
    """Whether there are an NVIDIA driver and a torch that can use it, without importing torch."""
    return shutil.which("nvidia-smi") is not None and not version("torch").endswith("+cpu")


def cache_folder() -> Path:
    return Path(os.environ.get("TUNER_CACHE_DIR") or user_cache_path("pareto-tuner")).absolute()


def shared_work() -> Cache:
    return Cache(cache_folder() / "work")


def check_memory(name: str, model: Model, shape: Shape) -> None:
    need, free = model.memory(shape), free_memory()
    if need > free:
        way_out = getattr(model, "way_out", "") or "Use another model, or less data."
        raise InputError(
            f"{name} needs about {need / 1e9:,.1f} GB for {shape.users:,} users and "
            f"{shape.items:,} items, and {free / 1e9:,.1f} GB are free. {way_out}"
        )
