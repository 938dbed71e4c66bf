"""One way to use a trial."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Point:
    """A fit at some epoch (0 for a closed form) with some re-ranking strength."""

    epoch: int
    strength: float
    val: dict[str, float]
    test: dict[str, float]
    facts: dict[str, float] = field(default_factory=dict)  # the scorer's figures about its fit
