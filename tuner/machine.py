"""What this machine offers: cores, memory, GPUs and a cache folder."""

import atexit
import gc
import hashlib
import math
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from tuner import plugins
from tuner.errors import InputError
from tuner_models.base import Model, Shape
from tuner_models.cache import Cache

# They would spin, which makes a fit ten times slower on a busy machine.
IDLE_THREADS = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
LIBRARIES = ("pareto-tuner", "torch", "numba", "numpy", "scipy", "ray", "optuna", "mlflow")
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_FILES = {  # of cgroups v2 and v1
    "": ("memory.max", "memory.current", "inactive_file", "active_file"),
    "memory": (
        *("memory.limit_in_bytes", "memory.usage_in_bytes"),
        *("total_inactive_file", "total_active_file"),
    ),
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def take_over_process() -> None:
    """Settings for a process that is ours alone: a command or a worker, never the user's own."""
    for name, value in IDLE_THREADS.items():
        os.environ.setdefault(name, value)
    # Importing makes a million lasting objects, which the collector would scan again and again.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _cgroups())])


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _cgroups())])


def _cgroups() -> Iterator[tuple[int, int]]:
    """The limit and the use of each cgroup above this process, by which containers are capped."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if names := _MEMORY_FILES.get(controllers):
            own = Path(path.lstrip("/"))
            for folder in (CGROUPS / controllers / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # no limit is a missing file, or "max"
                    limit, used = (int((folder / name).read_text()) for name in names[:2])
                    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    # The page cache counts as used, but is given up on demand.
                    yield limit, used - sum(int(stat.get(name, 0)) for name in names[2:])


def may_have_gpu() -> bool:
    """Whether there are an NVIDIA driver and a torch that can use it, without importing torch."""
    return shutil.which("nvidia-smi") is not None and not version("torch").endswith("+cpu")


def cache_folder() -> Path:
    return Path(os.environ.get("TUNER_CACHE_DIR") or user_cache_path("pareto-tuner")).absolute()


def shared_work() -> Cache:
    code = (
        versions("numba", "numpy", "scipy", "torch"),
        [sorted(x.items()) for x in plugins.loaded()],
    )
    return Cache(cache_folder() / "work", version=hashlib.sha256(repr(code).encode()).hexdigest())


@cache
def versions(*names: str) -> dict[str, str]:
    """Of Python, and of these libraries or else all that a run records."""
    return {"python": platform.python_version()} | {
        each: version(each) for each in names or LIBRARIES
    }


def check_memory(name: str, model: Model, shape: Shape, allowed: float = math.inf) -> None:
    """`allowed` is what a search's --memory leaves for fitting one model."""
    need, free = model.memory(shape), free_memory()
    if need > min(free, allowed):
        way_out = getattr(model, "way_out", "") or "Use another model, or less data."
        limit = f"{free / 1e9:,.1f} GB are free"
        if need <= free:
            limit = f"--memory leaves it {max(allowed, 0) / 1e9:,.1f} GB"
            way_out = "Raise --memory, or lower --workers."
        raise InputError(
            f"{name} needs about {need / 1e9:,.1f} GB for {shape.users:,} users and "
            f"{shape.items:,} items, and {limit}. {way_out}"
        )
