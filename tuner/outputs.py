"""Writing files so that each is whole or absent, and none replaces what cannot be made again."""

import errno
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tuner.errors import InputError

SCRATCH = ".tuner-unfinished-"
FULL = (errno.ENOSPC, errno.EDQUOT)
RUN_FILES = (
    *("settings.json", "study.journal", "driver.lock", "errors.txt", "report.html"),
    *("points.csv", "front.csv", "baseline.csv", "importances.csv", "retrained.csv"),
    *("front.png", "lambda.png", "audit.md"),
    *("audit-models.csv", "audit-taxonomy.csv", "audit-correlations.csv"),
    *("audit-kiviat.png", "audit-fronts.png", "audit-correlations.png"),
)
EXPORT_FILES = ("ids.json", "scorer.safetensors", "serving.safetensors", "export.json")
# Under the name by which each kind of folder is known.
_OURS = {"study.journal": RUN_FILES, "export.json": EXPORT_FILES, "mlflow.db": ("mlflow.db",)}


def check_output(flag: str, path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{flag} {path}: it must name a file in an existing folder.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{flag} {path} would overwrite an input. Name another file.")
    real = path.resolve()
    if any(real.name in names and real.with_name(mark).exists() for mark, names in _OURS.items()):
        raise InputError(
            f"{flag} {path} is a file of a run, an export or MLflow, which is never overwritten. "
            "Name another file."
        )


def is_free(folder: Path) -> bool:
    """Absent or empty, but for what a killed command left unfinished."""
    return not folder.exists() or (
        folder.is_dir() and all(each.name.startswith(SCRATCH) for each in folder.iterdir())
    )


@contextmanager
def staged(folder: Path, *names: str) -> Iterator[Path]:
    """A scratch folder to write `names` in. If all goes well they move to `folder`, in order."""
    try:
        with ExitStack() as stack:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                stack.callback(_remove_if_empty, folder)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(None, SCRATCH, folder)))
            yield scratch
            for name in names:
                with suppress(OSError):  # a file that was private stays so
                    shutil.copymode(folder / name, scratch / name)
                (scratch / name).replace(folder / name)
    except OSError as error:
        if not error.filename or SCRATCH in str(error.filename):
            error.filename = str(folder / names[0] if len(names) == 1 else folder)
        raise


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Where to write one file, which then takes the place of `path`."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    real = path.resolve() if path.is_symlink() else path
    with staged(real.parent, real.name) as scratch:
        yield scratch / real.name


def write_whole(path: Path, content: str | bytes) -> Path:
    with whole(path) as part:
        part.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    return path


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
