"""Every use of Ray's private parts. They are why its minor version is pinned."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import ray
from ray._private import ray_constants, utils, worker
from ray._private.node import Node
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError
from ray.experimental.internal_kv import _internal_kv_get

from tuner.search.execution import fork_client


@contextmanager
def _replaced(owner: Any, name: str, value: Any = lambda *_, **__: None) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def confined(embedded: bool) -> Iterator[None]:
    """Have Ray leave standard output and SIGTERM alone, and start no more than it must."""
    with ExitStack() as stack:
        stack.enter_context(_replaced(utils, "set_sigterm_handler"))
        if embedded:
            stack.enter_context(_replaced(worker, "print_to_stdstream"))
            # The dashboard's process starts even when it is switched off, and asks the cloud
            # metadata addresses where it runs. The other two would only cost a second each.
            for name in "start_api_server", "start_monitor", "start_log_monitor":
                stack.enter_context(_replaced(Node, name))
            if fork_client.ADDRESS in os.environ:
                script = fork_client.__file__
                stack.enter_context(_replaced(ray_constants, "SETUP_WORKER_FILENAME", script))
        else:
            stack.enter_context(_replaced(worker, "print_to_stdstream", _to_stderr))
        yield


def worker_command(arguments: list[str]) -> list[str]:
    """Do as Ray's `setup_worker.py` does, but return the script and flags that it would run.

    They are empty for a worker that needs another Python environment.
    """
    from ray._private.workers import setup_worker

    given, command = setup_worker.parser.parse_known_args(arguments)
    context = setup_worker.RuntimeEnvContext.deserialize(
        given.serialized_runtime_env_context or "{}"
    )
    if context.command_prefix or context.py_executable != sys.executable:
        return []
    utils.update_envs(context.env_vars)
    return [word for word in command if word not in ("-S", "-s")]


def _to_stderr(data: dict[str, Any], ignore_prefix: bool) -> None:
    print("Ray:", *data["lines"], file=sys.stderr)


def any_fault_is_a_lost_worker() -> AbstractContextManager[object]:
    """Tune ends the whole run on errors that it does not know, Ray's own for memory among them."""
    handle = RayActorManager._actor_task_failed

    def failed(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        handle(manager, tracked_actor_task, exception)

    return _replaced(RayActorManager, "_actor_task_failed", failed)


def reuse_worker(controller: Any, reuse: bool) -> None:
    """Tune reads this as it stops a trial, which it does straight after `on_trial_complete`."""
    controller._reuse_actors = reuse


def forget(controller: Any, trial: Any) -> None:
    """Tune would keep a finished trial in memory, and loop over it at each step."""
    controller.get_trials().remove(trial)
    controller._stopped_trials.discard(trial)
    controller._trials_to_cache.discard(trial)


def keep_idle_workers(controller: Any, resources: Any, most: int) -> None:
    """Tune would end a freed worker whenever a trial with other resources is starting."""
    controller._actor_cache.increase_max(resources, most)


def cluster_status() -> str:
    """What `ray status -v` prints, under either of Ray's autoscalers."""
    from ray.autoscaler._private.commands import debug_status

    status = _internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS)
    error = _internal_kv_get(ray_constants.DEBUG_AUTOSCALING_ERROR)
    return debug_status(status, error, True, ray.get_runtime_context().gcs_address)


def kuberay_config(name: str, namespace: str) -> dict[str, Any]:
    """The RayCluster as its autoscaler reads it. Empty if it has none, and so cannot grow."""
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    try:
        cluster = node_provider.KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
    except OSError:  # only a head with an autoscaler is given the right to read it
        return {}
    if not cluster["spec"].get("enableInTreeAutoscaling"):
        return {}
    return autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
