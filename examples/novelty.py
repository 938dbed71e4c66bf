"""A metric of one's own."""

from tuner_metrics.base import metric


@metric(maximise=True)
def novelty(lists):
    """Mean surprise, in bits, of a list's items: -log2 of their share of train."""
    degree = lists.part.degree  # indexed by item + 1, with a zero for an empty slot
    surprise = (degree.sum() / degree).log2().where(degree > 0, 0.0)
    return (lists.list_sum(surprise) / lists.length).nanmean(1)
