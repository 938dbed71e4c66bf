"""What a point keeps of its validation values' bootstrap, so that any two can be paired later.

Every point is resampled with the same draws of users. The spread of the difference between two
points' draws is then the standard error of the difference between their values.
"""

from base64 import b64decode, b64encode
from functools import lru_cache

import numpy as np

from tuner.results.point import Point

KEPT = 64  # draws, which give a standard error to within a tenth
# A UMAD of this many noise floors is chance about once in 500 times. A search tries many points.
CHANCE = 1.5


def encode(draws: np.ndarray) -> str:
    """Deviations from their mean, for which half precision is enough."""
    kept = draws[:KEPT]
    deviations = np.nan_to_num(kept - np.nanmean(kept)) if np.isfinite(kept).any() else kept[:0]
    return b64encode(deviations.clip(-6e4, 6e4).astype("<f2").tobytes()).decode()


def deviations(point: Point, name: str) -> np.ndarray:
    """Zeros for a value that has no draws."""
    return _decode(point.draws.get(name, ""))


@lru_cache(8192)
def _decode(text: str) -> np.ndarray:
    return np.frombuffer(b64decode(text), "<f2").astype(float) if text else np.zeros(KEPT)


def beyond_chance(point: Point, name: str, part: str = "val") -> float:
    """A value, less as much of it as chance explains if it has a noise floor."""
    value = getattr(point, part).get(name, np.nan)
    floor = point.bounds.get(f"noise_{part}_{name}")
    return value if floor is None else max(0.0, value - CHANCE * floor)
