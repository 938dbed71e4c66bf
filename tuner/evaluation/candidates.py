"""From a scorer to masked candidates: the first step of evaluating and of serving alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tuner_models import ops
from tuner_models.scorers import Scorer

LONGEST_GAP = 4  # users this close are scored in one call, with those between them


@torch.no_grad()
def find_candidates(
    scorer: Scorer, ranker: ops.Ranker, masks: Sequence[ops.Sparse], rows: np.ndarray | None = None
) -> list[ops.Candidates]:
    """One result for each mask, which adds to those before it. `rows` are some users, ascending."""
    score, factors = scorer.scores, scorer.factors
    if rows is not None:
        score = partial(_scores, scorer, rows)
        if factors:
            left, chosen = factors[0], torch.from_numpy(rows)
            factors = (
                left.take(chosen) if isinstance(left, ops.Sparse) else left[chosen],
                factors[1],
            )
    found = ranker.candidates(score, masks, factors)
    for count, each in enumerate(found, 1):
        each.source = ops.Source(score, masks[:count], ranker)
    return found


def _scores(scorer: Scorer, asked: np.ndarray, block: slice) -> Tensor:
    """A scorer takes slices, so the rows are scored in runs of neighbours."""
    rows, tables = asked[block], []
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > LONGEST_GAP) + 1):
        table = scorer.scores(slice(int(run[0]), int(run[-1]) + 1))
        tables.append(table if len(table) == len(run) else table[run - run[0]])
    return tables[0] if len(tables) == 1 else torch.cat(tables)
