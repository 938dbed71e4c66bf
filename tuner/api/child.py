"""Run a command in a child process, so that it shares no Ray, MLflow or signal state with ours."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import yaml

from tuner.errors import InputError, SearchError

ERROR = "Error: "  # starts the message with which a command ends
# Jupyter sets the first, and progress would then be drawn as for a terminal.
NOT_INHERITED = ("FORCE_COLOR", "TTY_COMPATIBLE", "MPLBACKEND")
INTERRUPTS = 2  # passed on, before the next kills the child


def call(
    command: str, settings: Mapping[str, Any], quiet: bool, needed_next: str
) -> dict[str, Any]:
    """The command's --json output. Its notes and progress go to `sys.stderr`, unless `quiet`.

    The module `needed_next` is imported while the child works.
    """
    given = {key: _plain(key, value) for key, value in settings.items() if value is not None}
    environment = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, map(str, sys.path)))
    environment["PYTHONIOENCODING"] = "utf-8"
    with tempfile.TemporaryDirectory() as folder:
        config, output = Path(folder, "settings.yaml"), Path(folder, "output")
        config.write_text(yaml.safe_dump(given, sort_keys=False))
        with (
            output.open("wb") as sink,
            subprocess.Popen(
                [sys.executable, "-m", "tuner", command, "--json", "--config", config],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.PIPE,
                env=environment,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # or Ctrl-C would reach it twice: directly, and from us
            ) as child,
        ):
            lines, interrupted = _follow(child, quiet, needed_next)
        answer = json.JSONDecoder().raw_decode(output.read_text("utf-8", "replace") or "null")[0]
    if interrupted or child.returncode == 130:
        kept = answer and answer.get("run")
        raise KeyboardInterrupt(f"What is finished is in tuner.open_run({kept!r})" if kept else "")
    if not child.returncode and answer is not None:
        return answer
    first = next((at for at, line in enumerate(lines) if line.startswith(ERROR)), None)
    if first is None:
        ending = "".join(lines[-30:])
        raise SearchError(f"tuner {command} ended with status {child.returncode}:\n{ending}")
    message = "".join(lines[first:]).removeprefix(ERROR).rstrip()
    raise (InputError if child.returncode == 2 else SearchError)(message)


def _follow(child: subprocess.Popen[str], quiet: bool, module: str) -> tuple[list[str], bool]:
    """The child's standard error once it has ended, and whether we were interrupted meanwhile."""
    stream: IO[str] | None = child.stderr
    assert stream
    lines, interrupts = [], 0
    try:
        while True:
            try:
                if not interrupts:
                    import_module(module)
                for line in stream:
                    lines.append(line)
                    quiet = quiet or line.startswith(ERROR)  # the exception will say it
                    if not quiet:
                        print(line, end="", file=sys.stderr, flush=True)
                child.wait()
                return lines, interrupts > 0
            except KeyboardInterrupt:
                interrupts += 1
                child.send_signal(signal.SIGINT if interrupts <= INTERRUPTS else signal.SIGKILL)
    finally:
        child.terminate()  # only if it still runs, after some other exception here


def _plain(key: str, value: Any) -> Any:
    """A value as a configuration file would hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {str(name): _plain(key, each) for name, each in value.items()}
    if isinstance(value, Iterable) and not hasattr(value, "model_fields_set"):
        return [_plain(key, each) for each in value]
    raise InputError(
        f"{key}: {value!r} is not text, a number, a path, or a list or dict of those. The work "
        "runs in other processes, so save a model or metric in a file and name it 'file.py:Name'."
    )
