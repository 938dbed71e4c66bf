"""One way to use a trial."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Reranking(NamedTuple):
    """`group_strengths[g]`, where there is one, replaces `strength` for the users of group g."""

    strength: float = 0.0
    group_strengths: tuple[float, ...] = ()
    flat: bool = False  # the bonus is the same at every place of a list


@dataclass(frozen=True)
class Point:
    """A fit at some epoch (0 for a closed form) with some re-ranking."""

    epoch: int
    strength: float
    val: dict[str, float]
    test: dict[str, float]
    facts: dict[str, float] = field(default_factory=dict)  # the scorer's figures about its fit
    group_strengths: tuple[float, ...] = ()
    flat: bool = False
    # Such as low_test_ndcg, high_test_ndcg and noise_test_umad, if it could reach the front.
    bounds: dict[str, float] = field(default_factory=dict)

    @property
    def reranking(self) -> Reranking:
        return Reranking(self.strength, self.group_strengths, self.flat)

    @property
    def reranked(self) -> bool:
        return bool(self.strength or self.group_strengths)
