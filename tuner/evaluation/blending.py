"""Choosing a blend's weights on validation, by greedy selection (Caruana et al., ICML 2004)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner.evaluation.task import RUN, SAMPLED_USERS, Task, spaced_runs
from tuner_models import ops
from tuner_models.scorers import Scorer

DEPTH, ROUNDS = 2, 12  # each fit's candidates, in lists' lengths; members added, with repeats


def greedy_weights(scorers: Sequence[Scorer], task: Task, device: str) -> list[float]:
    """A factor for each scorer's scores, which may be zero. The first scorer is the best."""
    scores, open_slots, hits, ideal = _candidates(scorers, task, device)
    k = min(task.k, hits.shape[1])
    centred = scores - scores.mean(2, keepdim=True)
    spreads = centred.square().mean((1, 2)).sqrt().clamp(min=1e-30)
    scores = (scores / spreads[:, None, None]).where(open_slots, -torch.inf)
    discounts = 1 / torch.log2(torch.arange(2, k + 2, device=device))

    def ndcg(total: Tensor) -> float:
        return float((hits.gather(1, total.topk(k).indices) @ discounts / ideal).mean())

    chosen, total, reached = [0], scores[0], [ndcg(scores[0])]
    for _ in range(ROUNDS):
        values = [ndcg(total + each) for each in scores]
        chosen.append(int(np.argmax(values)))
        total = total + scores[chosen[-1]]
        reached.append(max(values))
    counts = np.bincount(chosen[: np.argmax(reached) + 1], minlength=len(scorers))
    return [float(f"{x:.4g}") for x in counts / counts.sum() / spreads.numpy(force=True)]


@torch.no_grad()
def _candidates(scorers: Sequence[Scorer], task: Task, device: str) -> list[Tensor]:
    """For the best items of any scorer: [scorers, users, slots] scores, the slots that hold an
    item once, their hits, and each user's ideal DCG."""
    train, truth = task.split.train, task.relevant("val")
    users, items = train.shape
    blocks: list[Any] = []
    for start in spaced_runs(users, SAMPLED_USERS).tolist():
        run = slice(start, min(start + RUN, users))
        seen, liked = (
            ops.Sparse.from_scipy(ops.binary(x[run]), device).to_dense()[:, :items]
            for x in (train, truth)
        )
        tables = torch.stack([each.scores(run) for each in scorers])
        best = tables.where(seen == 0, -torch.inf).topk(min(DEPTH * task.k, items)).indices
        slots = best.transpose(0, 1).flatten(1).sort().values
        is_open = (slots.diff(prepend=slots[:, :1] - 1) > 0) & (seen.gather(1, slots) == 0)
        scores = tables.gather(2, slots.expand(len(scorers), -1, -1))
        blocks.append((scores.transpose(0, 1), is_open, liked.gather(1, slots) * is_open))
        blocks[-1] += (torch.tensor(np.diff(truth[run].indptr), device=device).long(),)
    *found, counts = (torch.cat(each) for each in zip(*blocks, strict=True))
    scores, is_open, hits = (each[counts > 0] for each in found)
    ideals = (1 / torch.log2(torch.arange(2, task.k + 2, device=device))).cumsum(0)
    return [scores.transpose(0, 1), is_open, hits, ideals[counts[counts > 0].clamp(max=task.k) - 1]]
