"""Jobs that are begun but on no worker, and when one may run."""

from collections import Counter
from collections.abc import Callable, Iterable, Set

ATTEMPTS = 3  # lost workers after which a trial is taken to be the cause


class JobQueue:
    """Short of memory, Ray ends the newest worker and not the largest. So a job's last attempt is
    kept apart from every trial that may have been to blame."""

    def __init__(self, numbers: list[int]) -> None:
        self._numbers, self._losses = numbers, Counter[int]()
        self._beside: dict[int, set[int]] = {}  # the trials under way when a job was last lost
        self._alone: set[int] = set()
        self.crowded = False  # a job waits for memory, which later ones must not take first

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, number: int) -> None:
        self._numbers.append(number)

    def lose(self, number: int, begun: Iterable[int]) -> bool:
        """Whether the job gets another attempt."""
        self._losses[number] += 1
        if self._losses[number] >= ATTEMPTS:
            return False
        self._beside[number] = set(begun)
        self.add(number)
        return True

    def isolate(self, number: int) -> bool:
        """Whether the job gets another attempt, with nothing beside it. It gets only one."""
        if number in self._alone:
            return False
        self._alone.add(number)
        self.add(number)
        return True

    def take(self, begun: Set[int], fit: Callable[[Set[int]], bool]) -> int | None:
        """A job that may run beside those of `begun` that are on workers, and `fit` with them."""
        busy, self.crowded = begun - set(self._numbers), False
        for number in self._numbers:
            if not any(
                self._avoids(number, other) or self._avoids(other, number) for other in busy
            ):
                if (busy and self._alone & (busy | {number})) or not fit(busy | {number}):
                    self.crowded = True
                    return None
                self._numbers.remove(number)
                return number
        return None

    def _avoids(self, number: int, other: int) -> bool:
        last_attempt = self._losses[number] == ATTEMPTS - 1
        return last_attempt and (other in self._beside[number] or self._losses[other] > 0)
