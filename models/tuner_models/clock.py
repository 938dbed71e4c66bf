"""The seconds that a fit costs, whatever happened to be cached."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Stands still while Numba compiles or loads a kernel, and can be set."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.perf_counter() + self._offset

    def set(self, seconds: float) -> None:
        self._offset = seconds - time.perf_counter()

    @contextmanager
    def without_compiling(self) -> Iterator[None]:
        from tuner_models.ops.compiling import on_compile

        def take_back(seconds: float) -> None:
            self._offset -= seconds

        with on_compile(take_back):
            yield
