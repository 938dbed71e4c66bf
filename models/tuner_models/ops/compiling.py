"""Numba's compiler, with a disk cache that is never stale and never needed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

from tuner_models.version import source_digest

POOL = "kernel"  # starts the names of the threads that kernels are split over


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only a kernel's own file, not those of the kernels that it inlines.
        self._cache_file._source_stamp = self._cache_file._source_stamp, source_digest("ops")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged entry is compiled again
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def jit(**options: Any) -> Callable[..., Any]:
    """`njit`, cached wherever Numba finds a folder that it can write."""

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(**options)(function)
        with suppress(RuntimeError):
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


class _Timer(event.Listener):
    """Times this thread and the kernels' pool, but not other trials in the same process."""

    def __init__(self, report: Callable[[float], None]) -> None:
        self._report, self._thread = report, threading.current_thread()
        self._queue, self._since, self._lock = 0, 0.0, threading.Lock()

    def on_start(self, event: Any) -> None:
        self._count(1)

    def on_end(self, event: Any) -> None:
        self._count(-1)

    def _count(self, step: int) -> None:
        thread = threading.current_thread()
        if thread is self._thread or thread.name.startswith(POOL):
            with self._lock:
                now = time.perf_counter()
                if self._queue:
                    self._report(now - self._since)
                self._queue, self._since = max(0, self._queue + step), now


@contextmanager
def on_compile(report: Callable[[float], None]) -> Iterator[None]:
    """Have `report` called with the seconds spent on compiling kernels or loading them."""
    with event.install_listener("numba:compiler_lock", _Timer(report)):
        yield
