"""How long a search may run, and one trial within it."""

from dataclasses import dataclass

from tuner_models.base import Shape

# (up to this many training pairs, seconds)
DEFAULT_SECONDS = ((200_000, 90), (2_000_000, 600), (float("inf"), 3600))


@dataclass(frozen=True)
class Budget:
    trials: int | None = None
    seconds: float | None = None

    @classmethod
    def default(cls, shape: Shape) -> "Budget":
        return cls(seconds=next(time for pairs, time in DEFAULT_SECONDS if shape.pairs <= pairs))

    def share(self, slots: int, turns: int) -> float | None:
        """The most seconds that one trial may train, so that there is time for `turns` trials.

        Each worker gets at least four turns, unless fewer trials are asked for.
        """
        if self.seconds is None:
            return None
        turns = max(turns, 4 * slots)
        return min(self.seconds, self.seconds * slots / min(turns, self.trials or turns))

    def __str__(self) -> str:
        limits = [count(self.trials, "trial")] if self.trials else []
        limits += [duration(self.seconds)] if self.seconds else []
        return " or ".join(limits) or "the whole grid"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.3g} h"
