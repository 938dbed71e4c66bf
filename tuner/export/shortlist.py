"""A plug-in's own scorer class is code, so its best scores are saved in its place."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from tuner.data import Split
from tuner.errors import InputError
from tuner_models import ops
from tuner_models.scorers import Products, Scorer
from tuner_models.vnn.scorer import Filtered

LONGEST = 100  # items in a list, unless the run measured longer ones


class Shortlist(Scorer):
    """Each user's scores of the items that can reach their list; all others have -inf."""

    def __init__(self, kept: ops.Sparse) -> None:
        self._kept = kept

    @classmethod
    def of(
        cls, scorer: Scorer, split: Split, tail: np.ndarray, length: int, device: str
    ) -> Shortlist:
        """Exact for lists up to `length`, at any bonus and under each part's mask."""
        ranker, width = ops.Ranker(tail, length, device), len(tail)
        parts = split.masks("served")
        blocks = []
        for block in ops.user_blocks(len(split.users), width, torch.empty(0, device=device)):
            with torch.no_grad():
                scores = scorer.scores(block)
            masks = [ops.Sparse.from_scipy(part[block], device) for part in parts]
            found = ranker.candidates(lambda rows, scores=scores: scores[rows].clone(), masks)  # type: ignore[misc]
            wanted = np.zeros((len(scores), width + 1), bool)  # the last column takes empty slots
            for each in found:
                np.put_along_axis(wanted, each.items.flatten(1).numpy(force=True), True, axis=1)
            pairs = wanted[:, :width].nonzero()
            blocks.append(csr_array((scores.numpy(force=True)[pairs], pairs), tuple(scores.shape)))
        return cls(ops.Sparse.from_scipy(vstack(blocks, format="csr")))

    def scores(self, users: slice) -> Tensor:
        rows = self._kept[users]
        scores = torch.full(rows.shape, -torch.inf)
        scores[rows.row_of_entry, rows.indices] = rows.values
        return scores

    def state(self) -> dict[str, Tensor]:
        return self._kept.state()

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Shortlist:
        return cls(ops.Sparse.from_state(state))


BUILT_IN = (Products, Filtered, Shortlist)


def load_scorer(path: Path) -> Scorer:
    """Never through a class that a plug-in has defined."""
    try:
        return Scorer.load(path, among=BUILT_IN)
    except KeyError as kind:
        raise InputError(
            f"{path} holds a {kind}, which is no built-in scorer. Export the run again."
        ) from None
