"""Finding many ids at once. A dict takes longer for 1,000 exclusions than ranking does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64

from tuner_models.ops.compiling import jit

END = 10  # a line break, which no known id holds
FNV_START, FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


class IdTable:
    """A hash table with linear probing, over the UTF-8 text of distinct ids."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._text = _encoded(ids)
        self._slots = _filled(self._text, 4 << len(ids).bit_length())

    def find(self, ids: Sequence[Any]) -> np.ndarray:
        """Each one's index, or -1. All are -1 if any is not one line of text."""
        try:
            return _found(_encoded(ids), len(ids), self._text, self._slots)
        except TypeError:
            return np.full(len(ids), -1, np.int32)


def _encoded(ids: Sequence[str]) -> np.ndarray:
    return np.frombuffer(("\n".join(ids) + "\n").encode(errors="surrogatepass"), np.uint8)


@jit(nogil=True, inline="always")
def _hashed(text: np.ndarray, at: int, slots: int) -> tuple[Any, int]:
    """The first slot of the id that starts there, and where the next id starts."""
    code = uint64(FNV_START)
    while text[at] != END:
        code = (code ^ uint64(text[at])) * uint64(FNV_PRIME)
        at += 1
    return np.int64((code ^ code >> uint64(32)) & uint64(slots - 1)), at + 1


@jit(nogil=True)
def _filled(text: np.ndarray, size: int) -> np.ndarray:
    """Each slot holds an id's index and its start in the text, or -1."""
    slots, start, index = np.full((size, 2), -1, np.int32), 0, 0
    while start < len(text):
        slot, end = _hashed(text, start, size)
        while slots[slot, 0] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot, 0], slots[slot, 1] = index, start
        start, index = end, index + 1
    return slots


@jit(nogil=True)
def _found(asked: np.ndarray, count: int, text: np.ndarray, slots: np.ndarray) -> np.ndarray:
    found, starts = np.full(count, -1, np.int32), np.zeros(count + 1, np.int64)
    firsts = np.empty(count, np.int64)
    for place in range(count):
        firsts[place], starts[place + 1] = _hashed(asked, starts[place], len(slots))
    if starts[count] != len(asked):
        return found
    for place in range(count):
        slot = firsts[place]
        while slots[slot, 0] >= 0:
            at, other = starts[place], np.int64(slots[slot, 1])
            while asked[at] == text[other] and asked[at] != END:
                at, other = at + 1, other + 1
            if asked[at] == text[other]:
                found[place] = slots[slot, 0]
                break
            slot = (slot + 1) & (len(slots) - 1)
    return found
