"""Small dense matrices for the references."""

import numpy as np
from scipy.sparse import csr_array

from tuner_models.base import Context


def interactions(users, items, mean=6):
    """Long-tailed and binary, with an empty user and an empty item."""
    weights = 1 / np.sqrt(np.arange(1, items + 1))
    chance = mean * weights / weights.sum()
    pairs = (np.random.default_rng(0).random((users, items)) < chance).astype(float)
    pairs[3], pairs[:, 4] = 0, 0
    return pairs


def inverse_power(degrees, power):
    return np.maximum(degrees, 1.0) ** -power


def singular_vectors(pairs):
    """The singular values and right vectors of the degree-normalised matrix."""
    scaled = inverse_power(pairs.sum(1), 0.5)[:, None] * pairs * inverse_power(pairs.sum(0), 0.5)
    _, values, right = np.linalg.svd(scaled, full_matrices=False)
    return values, right.T


def scores_of(model, pairs, device="cpu"):
    """Fits on ratings of 3, which a model of implicit feedback must read as 1."""
    (scorer,) = model.fit(csr_array(3 * pairs, dtype=np.float32), Context(device=device))
    return scorer, scorer.scores(slice(0, len(pairs))).cpu().numpy()
