"""Work that trials share, such as an SVD, kept on each node's disk."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

    Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Cache:
    """Keyed by the training matrix, a name and arguments. Without a folder it keeps nothing."""

    folder: Path | None = None
    max_bytes: int = 4 << 30

    def get(
        self, train: csr_array, key: tuple[object, ...], compute: Callable[[], Arrays]
    ) -> Arrays:
        """The arrays stored under `key`, which must name everything else that they depend on."""
        if self.folder is None:
            return compute()
        from filelock import FileLock
        from safetensors import SafetensorError
        from safetensors.numpy import load_file, save_file

        digest = hashlib.sha256(repr((train.shape, key)).encode())
        for array in (train.indptr, train.indices, train.data):
            digest.update(array.tobytes())
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{digest.hexdigest()}.safetensors"
        # Held while computing, so that a second worker waits for the result and does not repeat it.
        with FileLock(path.with_suffix(".lock")):
            with suppress(FileNotFoundError):
                os.utime(path)
                return load_file(path)
            arrays = {name: array.copy(order="C") for name, array in compute().items()}
            try:
                save_file(arrays, part := path.with_suffix(".part"))
                part.replace(path)
            except SafetensorError:  # a full disk costs the saving, not the trial
                part.unlink(missing_ok=True)
        with FileLock(self.folder / "evict.lock"):
            self._evict(self.folder)
        return arrays

    def _evict(self, folder: Path) -> None:
        kept = 0
        for path in sorted(folder.glob("*.safetensors"), key=lambda p: -p.stat().st_mtime):
            kept += path.stat().st_size
            if kept > self.max_bytes:
                path.unlink()
