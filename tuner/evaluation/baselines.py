"""Other systems' lists, named by `--baseline NAME=FILE`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tuner.errors import InputError
from tuner.evaluation.task import Recs, Task
from tuner.results.goal import BEST
from tuner_models import MODELS

MOST = 16
_FILES = {"val": r"(val|valid|validation|dev)(\..*)?", "test": r"test(\..*)?"}


def located(texts: Iterable[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for text in texts:
        name, _, path = (each.strip() for each in text.partition("="))
        if not (path and re.fullmatch(r"[^\W\d][\w-]{0,39}", name)):
            raise InputError(
                f"--baseline {text}: write a name that starts with a letter and holds only "
                "letters, digits, - and _, then = and a file or folder, as in today=lists.tsv."
            )
        if name in (BEST, *MODELS, *found) or name.lower() in ("nan", "inf"):
            raise InputError(f"--baseline {text}: the name {name} is taken. Choose another.")
        found[name] = Path(path).expanduser()
    if len(found) > MOST:
        raise InputError(f"--baseline is given {len(found)} times. Compare with {MOST} at most.")
    return found


def read(
    texts: Iterable[str], task: Task, parts: Sequence[str], notes: list[str]
) -> dict[str, dict[str, Recs]]:
    """Each system's lists for each part, under that part's masks."""
    from tuner.data import read_recs

    found: dict[str, dict[str, Recs]] = {}
    for name, path in located(texts).items():
        said: list[str] = []
        found[name] = {
            part: read_recs(
                _file(name, path, part),
                task.split,
                task.k,
                said,
                length=task.length,
                masked=task.split.masks(part),
            )
            for part in parts
        }
        notes += dict.fromkeys(said)
        for part, (items, _) in found[name].items():
            if not _hits(task, items, part):
                raise InputError(
                    f"--baseline {name}: no list holds a {part} item. A system that was trained on "
                    "those items leaves them out. Train it on the train.tsv of `tuner data --out`."
                )
    return found


def _hits(task: Task, items: np.ndarray, part: str) -> bool:
    from tuner.data.splitting import is_among, pair_keys

    users, places = np.nonzero(items >= 0)
    truth = pair_keys(*getattr(task.split, part).tocoo().coords)
    return bool(is_among(pair_keys(users, items[users, places]), truth).any())


def _file(name: str, path: Path, part: str) -> Path:
    if path.is_file():
        return path
    files = [x for x in path.glob("*") if re.fullmatch(_FILES[part], x.name, re.IGNORECASE)]
    if len(files) != 1:
        raise InputError(
            f"--baseline {name}={path}: it must be a file of lists, or a folder with one file "
            "named val and one named test, such as val.tsv. Check the path."
        )
    return files[0]
