"""Numba kernels, called with torch tensors."""

from tuner_models.ops.cpu.choosing import choose
from tuner_models.ops.cpu.dense import adam, bpr, bpr_backward, draw, drop, unit, unit_backward
from tuner_models.ops.cpu.merging import merge
from tuner_models.ops.cpu.products import (
    add_rows,
    dense_by_dense,
    dense_by_sparse,
    entry_dots,
    pull,
    push,
    row_dots,
    row_totals,
    sparse_by_sparse,
    sum_rows,
)
from tuner_models.ops.cpu.reach import distances, nodes_within, restrict
from tuner_models.ops.cpu.rows import count_up_to, gather
from tuner_models.ops.cpu.topk import SCORES_PER_BLOCK, best_of_tiers, lay_out_masks, lay_out_tiers
