"""One user's best items so far, as [masks, tiers, length] whole numbers in falling order.

A number holds a score above an item, so that one comparison also gives a tie to the lower item.
Mask m leaves out its own items and those of the masks before it. An item is offered only to the
last list that may hold it, and `finish` passes it on to the earlier ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy import float32, int32, int64, uint64

from tuner_models.ops.cpu.launch import inner

if TYPE_CHECKING:
    from numpy import ndarray as Array

    Masks = tuple[Array, Array]  # as CSR with sorted rows: [masks, users + 1] starts, and items

SIZE_BITS, INFINITY = 0x7FFFFFFF, 0x7F800000  # of a float32
NO_ITEM = 0xFFFFFFFF  # the low half of an empty place; item i has i + 1 less
EMPTY = (-INFINITY << 32) + NO_ITEM
SIEVE = 32  # words


@inner
def key(score: float32, item: int) -> int64:
    bits = int64(float32(score).view(int32))
    size = bits & SIZE_BITS
    rank = INFINITY if size > INFINITY else -size if bits < 0 else size  # NaN must not hide
    return (rank << 32) + (NO_ITEM - 1 - int64(item))


@inner
def _score(rank: int) -> float32:
    return int32(rank if rank >= 0 else -rank - (1 << 31)).view(float32)


@inner
def bar(keys: Array, tier: int, lowest: int) -> float32:
    """The least score with which an item, numbered `lowest` or more, can enter a list."""
    worst = keys[len(keys) - 1, tier, keys.shape[2] - 1]
    return _score(((worst - (NO_ITEM - 1 - lowest)) >> 32) + 1)


@inner
def admits(keys: Array, tier: int, item: int, score: float32) -> bool:
    return key(score, item) > keys[len(keys) - 1, tier, keys.shape[2] - 1]


@inner
def _insert(keys: Array, mask: int, tier: int, entry: int) -> None:
    at, one = uint64(keys.shape[2] - 1), uint64(1)
    if entry > keys[mask, tier, at]:
        while at > uint64(0):  # over every place, as a branch on the keys would be mispredicted
            keys[mask, tier, at] = max(keys[mask, tier, at], min(keys[mask, tier, at - one], entry))
            at -= one
        keys[mask, tier, 0] = max(keys[mask, tier, 0], entry)


@inner
def begin(keys: Array, sieve: Array, masks: Masks, row: int) -> None:
    """Empty the lists. The sieve gets a bit for each masked item, which spares most searches."""
    starts, hidden = masks
    keys[:], sieve[:] = EMPTY, 0
    for mask in range(len(starts)):
        for item in hidden[starts[mask, row] : starts[mask, row + 1]]:
            sieve[item >> 6 & SIEVE - 1] |= 1 << (item & 63)


@inner
def offer(
    keys: Array, sieve: Array, masks: Masks, row: int, tier: int, item: int, score: float32
) -> None:
    starts, hidden = masks
    open_to, suspect = len(keys), sieve[item >> 6 & SIEVE - 1] >> (item & 63) & 1
    for mask in range(suspect * len(keys) - 1, -1, -1):
        at, count = starts[mask, row], starts[mask, row + 1] - starts[mask, row]
        while count > 1:
            half = count >> 1
            at += half * (hidden[uint64(at + half)] <= item)
            count -= half
        if count and hidden[uint64(at)] == item:
            open_to = mask
    if open_to:
        _insert(keys, open_to - 1, tier, key(score, item))


@inner
def finish(keys: Array, items: Array, scores: Array, row: int) -> None:
    """Write the row of [masks, users, tiers, length] results."""
    masks, tiers, length = keys.shape
    last = masks - 1
    for mask in range(last, -1, -1):
        for tier in range(tiers):
            for place in range(length if mask < last else 0):
                _insert(keys, last, tier, keys[mask, tier, place])
            for place in range(length):
                entry = keys[last, tier, place]
                items[mask, row, tier, place] = NO_ITEM - 1 - (entry & NO_ITEM)
                scores[mask, row, tier, place] = _score(entry >> 32)
