"""Keeping freed memory for the next step, on glibc.

It would hand large arrays back to the system at once, and faulting their pages in again can take
longer than the arithmetic on them.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _set(spare: int, mappings: int) -> None:
    if _libc:
        _libc.mallopt(_TRIM_THRESHOLD, spare)
        _libc.mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        _libc.mallopt(_MMAP_MAX, mappings)


@contextmanager
def reusing_memory(large: bool) -> Iterator[None]:
    """For one fit. After a `large` one, the memory goes back to the system for other workers."""
    _set(2**31 - 1, 0)
    try:
        yield
    finally:
        _set(256 << 20, 65536)
        if large:
            release_memory()


def release_memory() -> None:
    """Hand what is freed back to the system."""
    if _libc:
        _libc.malloc_trim(0)
