import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tuner.search.execution import cluster, watchdog


@contextmanager
def hosted(launcher=(), **head):
    """A cluster: its `address`, the `variables` that a driver needs to join it, and `order`."""
    variables = cluster.environment(embedded=True)
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        command = [sys.executable, Path(__file__).with_name("host.py"), folder, json.dumps(head)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # Ray notes the head's address in $RAY_TMPDIR/ray, and does not make that folder.
        Path(folder, "ray").mkdir()
        env = os.environ | variables | {"HOME": folder, "RAY_TMPDIR": folder}
        with subprocess.Popen([*launcher, *command], env=env, cwd=folder, **pipes) as host:
            try:
                address = host.stdout.readline().strip()
                assert address, "the cluster did not start"
                yield SimpleNamespace(
                    address=address,
                    variables=variables,
                    order=lambda line: print(line, file=host.stdin, flush=True),
                )
            finally:
                started = watchdog.ray_processes(folder)
                host.kill()
                watchdog.end(started)
