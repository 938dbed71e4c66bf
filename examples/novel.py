"""A re-ranker of one's own."""

from typing import Annotated

from tuner_models.base import Range
from tuner_models.rerank.base import Reranker


class Novel(Reranker):
    """Lowers each item's score by `weight` times the logarithm of its popularity."""

    weight: Annotated[float, Range(0.02, 5.0, log=True)] = 0.5

    def priorities(self, items, scores, ctx):
        return scores - self.weight * ctx.degree[items].log1p()
