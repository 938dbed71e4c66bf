"""The part of a graph that a batch reaches, as a mask, so that shapes stay fixed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
import triton
import triton.language as tl
from torch import Tensor

if TYPE_CHECKING:
    from tuner_models.ops.sparse import Sparse

ENTRIES = 256


def distances(matrix: Sparse, batch: Tensor, most: int, far: int) -> Tensor:
    distance = batch.new_full((matrix.columns,), far, dtype=torch.int8)
    distance.index_fill_(0, batch.reshape(-1), 0)
    count = len(matrix.indices)
    for hop in range(1, most + 1):
        _spread[(triton.cdiv(count, ENTRIES),)](
            matrix.row_of_entry, matrix.indices, distance, count, hop, ENTRIES
        )
    return distance


@triton.jit(do_not_specialize=["count", "hop"])
def _spread(
    rows: tl.tensor,
    columns: tl.tensor,
    distance: tl.tensor,
    count: tl.tensor,
    hop: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    # Programs race, but only to write the same value, which none of them reads as hop - 1.
    entries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = entries < count
    near = distance + tl.load(rows + entries, live, 0)
    other = distance + tl.load(columns + entries, live, 0)
    reached = live & (tl.load(near) == hop - 1) & (tl.load(other) > hop)
    tl.store(other, tl.full((BLOCK,), hop, tl.int32).to(tl.int8), reached)
