"""Time graphical lasso solvers on ml-100k: `python -m benchmarks.glasso --data DIR`.

The covariances are the thesis's: ratings mapped to [−1, 1], with zero where there is none. Times
are process CPU seconds on one thread. GGLasso is timed if it can be imported.
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn import covariance as estimators
from threadpoolctl import threadpool_limits

from tuner_models.vnn.glasso import graphical_lasso

Solver = Callable[[np.ndarray, float], np.ndarray]

COMPARED, HARD = (0.01, 0.005), (0.0005, 0.0001)


def covariances(ratings: Path) -> dict[str, np.ndarray]:
    users, items, stars = np.loadtxt(ratings, dtype=int, usecols=(0, 1, 2), unpack=True)
    matrix = np.zeros((users.max(), items.max()))
    matrix[users - 1, items - 1] = (stars - 3) / 2
    # An item rated only 3 is constant, which the peers cannot take.
    varying = matrix[:, matrix.any(axis=0)]
    return {
        "users": estimators.empirical_covariance(matrix.T),
        "items": estimators.empirical_covariance(varying),
    }


def objective(covariance: np.ndarray, precision: np.ndarray, lam: float) -> float:
    values = np.linalg.eigvalsh(precision)
    if values[0] <= 0:
        return np.inf
    penalty = lam * (np.abs(precision).sum() - precision.trace())
    return float(np.vdot(covariance, precision) - np.log(values).sum() + penalty)


def scikit_learn(covariance: np.ndarray, lam: float) -> np.ndarray:
    # Left to its own stopping rule it takes three times as long for no better an objective.
    return estimators.graphical_lasso(covariance, lam, max_iter=15)[1]


def gglasso(covariance: np.ndarray, lam: float) -> np.ndarray:
    from gglasso.solver.single_admm_solver import block_SGL

    # On correlations, with the penalty scaled to match: the same problem, and far quicker for it.
    scale = np.outer(*[covariance.diagonal() ** -0.5] * 2)
    with contextlib.redirect_stdout(io.StringIO()):
        found = block_SGL(covariance * scale, lam, np.eye(len(scale)), lambda1_mask=scale)
    return found["Theta"] * scale


def compare(covariance: np.ndarray, lam: float, peers: dict[str, Solver]) -> None:
    started = time.process_time()
    ours = graphical_lasso(covariance, lam)
    seconds = time.process_time() - started
    best = objective(covariance, ours.precision.toarray(), lam)
    edges = (ours.precision.nnz - len(covariance)) // 2
    print(f"  ours          {seconds:7.3f} s  gap {ours.gap:.1e}  {edges:,} edges", flush=True)
    for name, solve in peers.items():
        started = time.process_time()
        try:
            precision = solve(covariance, lam)
        except FloatingPointError as error:
            print(f"  {name:13} raised: {error}", flush=True)
            continue
        taken = time.process_time() - started
        above = objective(covariance, precision, lam) - best
        print(f"  {name:13} {taken:7.3f} s  {taken / seconds:.0f}× ours, objective {above:+.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds ml-100k/u.data")
    matrices = covariances(parser.parse_args().data / "ml-100k" / "u.data")
    peers: dict[str, Solver] = {"scikit-learn": scikit_learn}
    if find_spec("gglasso"):
        peers["GGLasso"] = gglasso
    else:
        print("GGLasso is left out; `pip install gglasso` adds it.")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for solve in (graphical_lasso, *peers.values()):  # compiles whatever needs it
            solve(matrices["users"][:40, :40].copy(), COMPARED[0])
        for lam in COMPARED + HARD:
            for name, matrix in matrices.items():
                print(f"{name}, p = {len(matrix)}, λ = {lam}")
                compare(matrix, lam, peers if lam in COMPARED else {})


if __name__ == "__main__":
    main()
