"""From a scorer to masked candidates: the first step of evaluating and of serving alike."""

from collections.abc import Sequence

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
    if rows is None:
        return ranker.candidates(scorer.scores, masks, scorer.factors)
    if factors := scorer.factors:
        left, chosen = factors[0], torch.from_numpy(rows)
        factors = left.take(chosen) if isinstance(left, ops.Sparse) else left[chosen], factors[1]
    return ranker.candidates(lambda block: _scores(scorer, rows[block]), masks, factors)


def _scores(scorer: Scorer, rows: np.ndarray) -> Tensor:
    """A scorer takes slices, so the rows are scored in runs of neighbours."""
    tables = []
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > LONGEST_GAP) + 1):
        table = scorer.scores(slice(int(run[0]), int(run[-1]) + 1))
        tables.append(table if len(table) == len(run) else table[run - run[0]])
    return tables[0] if len(tables) == 1 else torch.cat(tables)
