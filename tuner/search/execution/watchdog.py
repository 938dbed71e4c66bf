"""A process that tidies up after the driver, however that ends: `kill -9` too.

It waits for its standard input to close, which the system does when the driver is gone.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

DONE = b"done"


@contextmanager
def watchdog(scratch: str, address: str | None) -> Iterator[None]:
    """Should the driver die within this block, end its Ray or withdraw its request for nodes."""
    # -P, or a file in the user's folder could stand in for a module.
    command = [sys.executable, "-P", __file__, scratch, address or ""]
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            process.communicate(DONE)


def ray_processes(scratch: str) -> set[psutil.Process]:
    """Those of the Ray whose files lie under `scratch`, a folder that only it is given."""
    found, session = set(), f"{scratch}/session"
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            ours = any(word.startswith("--") and f"={session}" in word for word in words)
            if words and words[0].startswith("ray::"):  # it has renamed itself, but keeps its log
                ours = any(file.path.startswith(session) for file in process.open_files())
            if ours:
                found |= {process, *process.children(recursive=True)}
    return found


def end(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def withdraw_request() -> None:
    """The autoscaler would keep the nodes that a search asked for, and their bill, for ever."""
    from ray.autoscaler.sdk import request_resources

    request_resources(bundles=[])


def _main(scratch: str, address: str) -> None:
    if sys.stdin.buffer.read() == DONE:
        return
    end(ray_processes(scratch))
    shutil.rmtree(scratch, ignore_errors=True)
    if address:
        import ray

        ray.init(address)
        withdraw_request()


if __name__ == "__main__":
    _main(*sys.argv[1:])
