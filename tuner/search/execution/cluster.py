"""Ray: an embedded one that keeps to this machine, or a connection to a cluster."""

import gc
import logging
import os
import secrets
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from tuner import machine
from tuner.errors import SearchError
from tuner.search.execution import fork_server, watchdog

LOOPBACK_ONLY = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # 0 means 127.0.0.1 only, on Linux too
_TOKEN = secrets.token_hex(32)  # one for the process, as Ray reads it once
LONGEST_TEMP_FOLDER = 40  # Ray's sockets lie under it, and a socket's path holds 107 bytes
SAME_VERSIONS = "Use the cluster's versions of both, or run the search on its head."


def environment(embedded: bool) -> dict[str, str]:
    """What Ray must find in the environment before it is imported."""
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the current folder
        "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # which would take SIGTERM too
        "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner at any verbosity
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the journal is the record
        "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the searcher keeps to the cluster's capacity
    }
    if embedded:
        settings |= {
            LOOPBACK_ONLY: "0",
            # Tune's workers cannot use the ones that Ray would start in advance.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_worker_niceness": "0",  # or trials would give way to the thread that feeds MLflow
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _TOKEN,  # given one, Ray writes none into the user's home
        }
    return settings


def preload_workers(embedded: bool) -> None:
    """The sooner that this is called, the sooner the first trial starts."""
    if embedded:
        fork_server.start(environment(embedded), _temp_folder())


def import_ray(embedded: bool) -> None:
    if embedded and "ray" in sys.modules and os.environ.get(LOOPBACK_ONLY) != "0":
        raise SearchError(
            "Ray was imported before the search could confine it to 127.0.0.1. "
            f"Set {LOOPBACK_ONLY}=0 before importing it, or give an address."
        )
    os.environ.update(environment(embedded))
    preload_workers(embedded)
    import_module("ray")
    warnings.filterwarnings("ignore", module=r"ray\b")


@contextmanager
def connect(address: str | None) -> Iterator[Path]:
    """Start or join Ray, and give a scratch folder. Whatever was started is ended on leaving."""
    import ray

    from tuner.search.execution import ray_private

    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    parent = _temp_folder()
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(None, "tuner-", parent, ignore_cleanup_errors=True)
        scratch = stack.enter_context(folder)
        stack.enter_context(watchdog.watchdog(scratch, address))
        stack.callback(_shut_down, scratch)
        stack.enter_context(ray_private.confined(embedded=not address))
        if address:
            try:
                ray.init(address, **quiet)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                advice = SAME_VERSIONS if "Version mismatch" in str(error) else ""
                raise SearchError(f"Could not join Ray at {address}: {error}{advice}") from None
            stack.callback(watchdog.withdraw_request)
        else:
            ray.init("local", include_dashboard=False, _temp_dir=scratch, **_own(), **quiet)
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        yield Path(scratch)


def _temp_folder() -> str:
    """Resolved, since Ray's processes are found by their open files, and /tmp may be a link."""
    parent = os.path.realpath(tempfile.gettempdir())
    fits = len(os.fsencode(parent)) + len("/tuner-12345678") <= LONGEST_TEMP_FOLDER
    return parent if fits else os.path.realpath("/tmp")


def _own() -> dict[str, Any]:
    """Ray counts a container's share of cores, but not the cores that a process is pinned to."""
    cpus = machine.cores() if machine.cores() != os.cpu_count() else None
    return {"num_cpus": cpus, "num_gpus": None if machine.may_have_gpu() else 0}


def _shut_down(scratch: str) -> None:
    """Ray's agents and busy workers outlive its shutdown by seconds, so end them too."""
    import ray

    started = watchdog.ray_processes(scratch)
    # Tune leaves object references in cycles. If another thread's garbage collection frees one
    # while Ray is half shut down, Ray ends the process.
    collects = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if collects:
            gc.enable()
    watchdog.end(started)
