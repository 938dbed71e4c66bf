"""The files of an export: JSON and safetensors, so that reading them runs no code."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, Field

from tuner.data.options import DataOptions
from tuner.errors import InputError
from tuner.outputs import EXPORT_FILES
from tuner.results.point import PLAIN
from tuner_metrics.base import MAX_CUTOFF
from tuner_models.scorers import Scorer

if TYPE_CHECKING:
    import numpy as np

    from tuner.data import Split

FORMAT = 2
IDS, SCORER, SERVING, ABOUT = EXPORT_FILES
PARTS = ("train", "val", "test")
HISTORY = "history."


class _Data(BaseModel):
    fingerprint: str
    files: list[str]


class _About(BaseModel, strict=True):
    """What serving reads of export.json."""

    model: str
    data: _Data
    k: int = Field(ge=1, le=MAX_CUTOFF)
    length: int = Field(ge=1, le=MAX_CUTOFF)
    longest: int = Field(ge=1, le=MAX_CUTOFF)
    mask_validation: bool
    reranker: str
    reranking: dict[str, Any]
    weighting: dict[str, float]
    refit: bool
    ranks: bool
    settings: dict[str, Any] | None
    ratings: list[float] | None = Field(min_length=2, max_length=2)
    sha256: dict[str, str]


class Contents(NamedTuple):
    about: dict[str, Any]
    scorer: Scorer
    split: Split  # who has which item; the ratings are not saved
    tail: np.ndarray  # each item's membership
    reranking: dict[str, Any]  # the re-ranker's state, or a plug-in's lists under each mask
    baseline: np.ndarray | None  # each item's score for a user of whom nothing is known
    history: dict[str, Any]  # what scoring a history needs; see `histories.py`


def write(folder: Path, contents: Contents) -> None:
    from safetensors.numpy import save

    split = contents.split
    contents.scorer.save(folder / SCORER)
    tensors = contents.reranking | {HISTORY + name: x for name, x in contents.history.items()}
    arrays = {name: each.numpy(force=True) for name, each in tensors.items()}
    arrays |= {"tail": contents.tail, "baseline": contents.baseline}
    for part in PARTS:
        matrix = getattr(split, part)
        arrays |= {f"{part}.indptr": matrix.indptr, f"{part}.indices": matrix.indices}
    (folder / SERVING).write_bytes(save({name: each.copy() for name, each in arrays.items()}))
    # safetensors makes a file that only its owner can read, and a server may run as another user.
    (folder / SCORER).chmod((folder / SERVING).stat().st_mode)
    ids = {"users": split.users.tolist(), "items": split.items.tolist()}
    (folder / IDS).write_text(json.dumps(ids))
    digests = {name: digest(folder / name) for name in (IDS, SCORER, SERVING)}
    write_about(folder, {"format": FORMAT, **contents.about, "sha256": digests})


def write_about(folder: Path, about: dict[str, Any]) -> None:
    (folder / ABOUT).write_text(json.dumps(about, indent=2))


def read_about(folder: Path) -> dict[str, Any]:
    """The content of export.json. Needs no torch."""
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        if about["format"] == 1:  # whose only re-ranker was the bonus
            strength, by_group = about["strength"], about["group_strengths"]
            bonus = {"strength": strength, "strength_group": by_group, "flat": about["flat"]}
            reranker = "bonus" if strength or by_group else PLAIN
            about |= {"format": 2, "reranker": reranker, "reranking": bonus}
            about["mask_validation"] = about["protocol"] != "audit"
            about |= {"weighting": {}, "ranks": True, "settings": None}
        if about["format"] == FORMAT:
            _About.model_validate(about)
            data_options(about)
            return about
    except OSError as error:
        raise InputError(
            f"Cannot read {folder / ABOUT}: {error.strerror}. Name a folder that `tuner export` "
            "wrote; a run folder has to be exported first."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise damaged(folder / ABOUT) from None
    raise InputError(
        f"{folder / ABOUT} has format {about['format']}, and this version of tuner reads up to "
        f"{FORMAT}. Use the version that wrote it, or export the run again."
    )


def data_options(about: Mapping[str, Any]) -> DataOptions:
    """How the run read its data."""
    settings = about["settings"] or {}
    return DataOptions(**{key: settings[key] for key in settings.keys() & DataOptions.model_fields})


def verified(folder: Path) -> dict[str, Any]:
    """The content of export.json, once the other files are known to be whole."""
    about = read_about(folder)
    # The kernels trust their indices, so a cut or swapped file must not reach them.
    for name in IDS, SCORER, SERVING:
        path = folder / name
        if not path.is_file() or digest(path) != about["sha256"].get(name):
            raise damaged(path)
    return about


def read(folder: Path) -> Contents:
    about = verified(folder)

    import numpy as np
    from safetensors.numpy import load_file
    from scipy.sparse import csr_array

    from tuner.data import Split
    from tuner.export.shortlist import load_scorer

    ids, arrays = json.loads((folder / IDS).read_bytes()), load_file(folder / SERVING)
    users, items = np.array(ids["users"], object), np.array(ids["items"], object)

    def matrix(part: str, width: int) -> csr_array:
        indices, indptr = arrays.pop(f"{part}.indices"), arrays.pop(f"{part}.indptr")
        return csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(users), width))

    split = Split(
        matrix("train", len(arrays["tail"])),
        matrix("val", len(items)),
        matrix("test", len(items)),
        users,
        items,
        has_ratings=False,
        fingerprint=about["data"]["fingerprint"],
        mask_validation=about["mask_validation"],
    )
    tail, baseline = arrays.pop("tail"), arrays.pop("baseline", None)
    history = {
        x.removeprefix(HISTORY): arrays.pop(x) for x in list(arrays) if x.startswith(HISTORY)
    }
    return Contents(about, load_scorer(folder / SCORER), split, tail, arrays, baseline, history)


def check_recent(about: dict[str, Any], feature: str) -> None:
    if about["settings"] is None:
        raise InputError(
            f"{feature} cannot come from an export of version 0.1.0, which lacks what that needs. "
            "Export the run again with `tuner export`."
        )


def check_request(about: dict[str, Any], k: Any, part: Any) -> None:
    longest = about["longest"]
    if k is not None and not (isinstance(k, Integral) and k is not True and 1 <= int(k) <= longest):
        raise InputError(f"--k {k}: this export lists 1 to {longest} items. Ask within that.")
    if part not in (None, "val", "test"):
        raise InputError(f"--part {part}: it must be val or test, or be left out.")
    if part and about["refit"]:
        raise InputError(
            f"--part {part}: this export was refitted on that part too, so it cannot be scored on "
            "it. Leave out --part, or export without --refit."
        )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or is not as `tuner export` wrote it. "
        "Copy the whole folder again, or export the run again."
    )
