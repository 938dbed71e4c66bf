"""Whether validation and test are the same experiment, so that one predicts the other."""

import numpy as np
from scipy.sparse import csr_array

from tuner.data.split import Split
from tuner_metrics.population import item_degrees

UNLIKE = 1.15  # a ratio between the two parts
SIGNIFICANT = 4  # standard errors


def differences(split: Split, compares_groups: bool) -> list[str]:
    """How the two parts differ. The parts of a split by time are meant to."""
    if split.times is not None or min(split.val.nnz, split.test.nnz) < 2:
        return []
    found, (val, test) = [], (split.val.nnz, split.test.nnz)
    if _unlike(val, test, (val + test) ** 0.5):
        found.append(f"test has {test / val:.2g} times as many pairs")
    (val, val_error), (test, test_error) = (_popularity(split, x) for x in (split.val, split.test))
    if _unlike(val, test, np.hypot(val_error, test_error)):
        found.append(f"test items have {test:.3g} users in train on average, against {val:.3g}")
    if split.mask_validation and compares_groups:
        found.append("only the lists for test mask validation items, which favours active users")
    return found


def _unlike(one: float, other: float, error: float) -> bool:
    return max(one, other) > UNLIKE * min(one, other) and abs(one - other) > SIGNIFICANT * error


def _popularity(split: Split, part: csr_array) -> tuple[float, float]:
    """The mean degree of the part's items, and its standard error."""
    degrees = item_degrees(split.train)
    held = np.pad(degrees, (0, part.shape[1] - len(degrees)))[part.indices]
    return held.mean(), held.std() / len(held) ** 0.5
