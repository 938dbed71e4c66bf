"""Triton kernels with the signatures of those in `cpu`. None waits for the GPU during training."""

import os

from tuner_models.ops.cuda.dense import adam, bpr, bpr_backward, draw, drop, unit, unit_backward
from tuner_models.ops.cuda.products import dense_by_dense, dense_by_sparse, pull, row_totals
from tuner_models.ops.cuda.reach import distances
from tuner_models.ops.cuda.rows import add_rows, count_up_to, entry_dots, gather, row_dots, sum_rows
from tuner_models.ops.portable_topk import (
    SCORES_PER_BLOCK,
    best_of_tiers,
    choose,
    lay_out_masks,
    lay_out_tiers,
    merge,
)

# The kernels were tuned with fused multiply-adds, which Triton 3.10 turns off unless it finds this.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
