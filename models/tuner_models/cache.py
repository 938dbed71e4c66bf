"""Work that trials share, such as an SVD, kept on each node's disk."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tuner_models.clock import Clock
from tuner_models.version import source_digest

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

    Arrays = dict[str, np.ndarray]


_COST = "__seconds__"


@dataclass(frozen=True)
class Cache:
    """Keyed by the training matrix, a name, arguments and the code. Without a folder, or with one
    that cannot be written, it keeps nothing."""

    folder: Path | None = None
    max_bytes: int = 4 << 30
    version: str = ""  # of whatever code outside this package the results depend on
    clock: Clock = field(default_factory=Clock)  # is charged what an entry cost to compute

    def get(
        self, train: csr_array, key: tuple[object, ...], compute: Callable[[], Arrays]
    ) -> Arrays:
        """The arrays stored under `key`, which must name everything else that they depend on."""
        if self.folder is None:
            return compute()
        began = self.clock.now()
        digest = hashlib.sha256(repr((train.shape, key, self.version, source_digest())).encode())
        for array in (train.indptr, train.indices, train.data):
            digest.update(array.tobytes())
        arrays = self._fetch(self.folder / f"{digest.hexdigest()}.safetensors", compute)
        self.clock.set(began + arrays.pop(_COST).item())
        return arrays

    def _fetch(self, path: Path, compute: Callable[[], Arrays]) -> Arrays:
        import numpy as np
        from filelock import FileLock
        from safetensors import SafetensorError
        from safetensors.numpy import load_file, save_file

        with ExitStack() as stack:
            # Held while computing, so that a second worker waits for the result.
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock")))
                os.utime(path)
            with suppress(OSError, SafetensorError):  # a damaged entry is computed again
                return load_file(path)
            began = self.clock.now()
            arrays = {name: array.copy(order="C") for name, array in compute().items()}
            arrays[_COST] = np.array([self.clock.now() - began])
            with suppress(OSError, SafetensorError):  # a full disk costs the saving, not the trial
                stack.callback(_discard, part := path.with_suffix(".part"))
                save_file(arrays, part)
                part.replace(path)
                with FileLock(path.with_name("evict.lock")):
                    self._evict(path.parent)
        return arrays

    def _evict(self, folder: Path) -> None:
        kept = 0
        for path in sorted(folder.glob("*.safetensors"), key=lambda p: -p.stat().st_mtime):
            kept += path.stat().st_size
            if kept > self.max_bytes:
                path.unlink()


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
