"""From the value of `--data` to the files that it means."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from tuner.data.datasets import DATASETS, fetch
from tuner.data.options import RULES
from tuner.errors import InputError

_PARTS = {
    "train": "train",
    "base": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "dev",  # validation too, where no other file is
    "test": "test",
}
# train.tsv, test.txt.gz, shop.valid.inter, u1.base
_PART_FILE = re.compile(
    rf"(?:(?P<prefix>[^.].*)[._-])?(?P<part>{'|'.join(_PARTS)})"
    r"(?:\.(?:tsv|csv|txt|dat|inter|parquet|jsonl?))?(?:\.gz)?",
    re.IGNORECASE,
)


def find_files(data: str, rules: int = RULES) -> dict[str, Path] | None:
    """Files by part (train, val, test), or one file as `all`, or None for the demo."""
    files = _find(data)
    if files and (dev := files.pop("dev", None)) and rules > 1:
        files.setdefault("val", dev)
    return files and {
        part: files[part] for part in ("all", "train", "val", "test") if part in files
    }


def unread_files(data: str, files: Iterable[Path]) -> list[str]:
    """The names of a ready split's other files."""
    folder, read = Path(data).expanduser(), {file.name for file in files}
    names = (file.name for file in folder.iterdir() if file.is_file()) if folder.is_dir() else ()
    return sorted(name for name in names if name not in read and not name.startswith("."))


def _find(data: str) -> dict[str, Path] | None:
    path = Path(data).expanduser()
    try:
        if data and path.is_dir():
            return _in_folder(path)
        if data and path.exists():
            return {"all": path}
        if data.partition(":")[0] == "demo":
            return None
        if data in DATASETS:
            return _find(str(fetch(data)))
        if path.name and path.parent.is_dir() and (files := _splits(path.parent).get(path.name)):
            return _one_each(path, files)
    except OSError as error:
        raise InputError(
            f"Cannot read --data {data!r}: {error.strerror}. Check the path."
        ) from error
    close = get_close_matches(data.lower(), DATASETS, n=1)
    advice = f"Did you mean {close[0]}?" if close else "Check the path."
    raise InputError(
        f"--data {data!r} is not a file, a folder or one of {', '.join(DATASETS)}. {advice}"
    )


def _splits(folder: Path) -> dict[str, dict[str, list[Path]]]:
    """The folder's files by prefix and part, for each prefix that has train and test."""
    found: dict[str, dict[str, list[Path]]] = {}
    for file in sorted(folder.iterdir()):
        if (match := _PART_FILE.fullmatch(file.name)) and file.is_file():
            parts = found.setdefault(match["prefix"] or "", {})
            parts.setdefault(_PARTS[match["part"].lower()], []).append(file)
    return {prefix: parts for prefix, parts in found.items() if {"train", "test"} <= set(parts)}


def _in_folder(folder: Path) -> dict[str, Path]:
    splits = _splits(folder)
    # MovieLens keeps folds beside the whole data set, so its folder means neither.
    if "" in splits or (len(splits) == 1 and not (folder / "u.data").exists()):
        return _one_each(folder, splits[min(splits)])
    files = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    if splits:
        raise InputError(
            f"{folder} can be read several ways. Name a split by its prefix "
            f"({', '.join(splits)}), as in --data {folder / min(splits)}, or name one file."
        )
    raise InputError(
        f"{folder} holds no ready split, which needs a train and a test file such as train.tsv "
        f"and test.tsv. It has: {', '.join(files[:8]) or 'nothing'}. "
        "Give --data one file to have it split."
    )


def _one_each(source: Path, parts: dict[str, list[Path]]) -> dict[str, Path]:
    for part, files in parts.items():
        if len(files) > 1:
            names = ", ".join(file.name for file in files)
            raise InputError(f"{source} has several {part} files: {names}. Keep one there.")
    return {part: files[0] for part, files in parts.items()}
