"""BPR-MF: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tuner_models import ops
from tuner_models.embedding import Embedding, Network, Penalty

if TYPE_CHECKING:
    from tuner_models.embedding import Encoder


class BPRMF(Embedding):
    """Matrix factorisation with the BPR loss: z = E."""

    l2: Penalty = 3e-2

    def encoder(self, net: Network) -> Encoder:
        return lambda nodes: ops.rows(net.table, nodes)
