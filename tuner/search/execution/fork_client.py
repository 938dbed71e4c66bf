"""What an embedded Ray runs to start a worker: it hands the request to `fork_server`."""

import json
import os
import runpy
import socket
import sys
from pathlib import Path

ADDRESS = "TUNER_FORK_SERVER"


def _is_forked() -> bool:
    request = {"arguments": sys.argv[1:], "environ": dict(os.environ), "cwd": str(Path.cwd())}
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.environ[ADDRESS])
            server.sendall(json.dumps(request).encode() + b"\n")
            return bool(server.recv(1))
        except OSError:
            return False


# The server is gone if an import has failed in it, or if the system has killed it for memory.
if __name__ == "__main__" and not _is_forked():
    runpy.run_module("ray._private.workers.setup_worker", run_name="__main__")
