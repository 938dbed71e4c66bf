"""Ctrl-C and SIGTERM, which both ask a command to stop. Light to import, so it is ready at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_received = 0
_deferred = False


def requested() -> bool:
    """True even where a library has swallowed the exception, or turned it into another."""
    return _received > 0


@contextmanager
def handled(defer: bool = False) -> Iterator[None]:
    """Have either signal raise KeyboardInterrupt. With `defer`, the first is only `requested`."""
    global _received, _deferred
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {each: signal.signal(each, _handle) for each in (signal.SIGINT, signal.SIGTERM)}
    outer, _deferred = _deferred, defer
    try:
        yield
    finally:
        _deferred = outer
        for number, handler in before.items():
            signal.signal(number, handler)
        if before[signal.SIGINT] is not _handle:
            _received = 0


def _handle(*_: object) -> None:
    global _received
    _received += 1
    if _received > 1 or not _deferred:
        raise KeyboardInterrupt
