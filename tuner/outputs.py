"""Whether a command may write to the file that a user named."""

from collections.abc import Iterable
from pathlib import Path

from tuner.errors import InputError


def check_output(flag: str, path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{flag} {path}: it must name a file in an existing folder.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{flag} {path} would overwrite an input. Name another file.")
