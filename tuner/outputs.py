"""Writing files without losing any."""

import uuid
from collections.abc import Iterable
from pathlib import Path

from tuner.errors import InputError


def check_output(flag: str, path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{flag} {path}: it must name a file in an existing folder.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{flag} {path} would overwrite an input. Name another file.")


def write_whole(path: Path, content: str | bytes) -> Path:
    """Whole or not at all, even while the run's own search is writing the same file."""
    part = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        part.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return part.replace(path)
    finally:
        part.unlink(missing_ok=True)
