"""A process that imports the workers' libraries once, while the driver and Ray start.

An embedded Ray's workers are forked from it. They start at once, and share the libraries' memory.
Ray 2.61 has options for such a server, but its wheel does not hold one.
"""

import atexit
import gc
import json
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tuner import machine
from tuner.search.execution.fork_client import ADDRESS

PRELOADED = ("tuner.search.execution.trainable", "tuner.evaluation.trial", "tuner_models.ops.cpu")

_servers: list[subprocess.Popen[bytes]] = []


def start(environment: dict[str, str], parent: str) -> None:
    """Once for this process. Only on Linux is it safe to fork after these imports."""
    if sys.platform != "linux" or _servers:
        return
    folder = tempfile.mkdtemp(prefix="tuner-", dir=parent)  # which no other user can enter
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address = os.environ[ADDRESS] = f"{folder}/workers"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env={"OMP_NUM_THREADS": "1", **os.environ, **environment},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,  # closed by the system when the driver is gone
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,  # out of reach of Ctrl-C
        )
    _servers.append(server)
    atexit.register(server.kill)


def _serve(listener: socket.socket) -> socket.socket:
    """Returns only in a new worker, with the connection that asked for it."""
    machine.take_over_process()
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # or each worker's collector would copy the shared pages
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    sys.exit()


def _become_worker(connection: socket.socket) -> None:
    from tuner.search.execution.ray_private import worker_command

    os.setpgid(0, 0)  # Ray kills a worker's whole group when it ends
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with connection:  # closed without an answer, it has the client start a worker itself
        request = json.loads(connection.makefile().readline())
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["environ"])
        if not (command := worker_command(request["arguments"])):
            return
        connection.sendall(b"1")
    sys.argv = command
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as given:
        asking = _serve(given)
    _become_worker(asking)
