"""One sweep of the graphical lasso's block coordinate descent, on a matrix with a unit diagonal."""

import numpy as np

from tuner_models.ops.compiling import jit

compiled = jit(nogil=True, fastmath={"reassoc", "contract", "nsz"})

MAX_PASSES = 200  # over one column's active set; the next sweep carries on from there
MAX_ROUNDS = 30  # of growing the active set and tightening its tolerance


@compiled
def sweep(
    target: np.ndarray,
    dual: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    lam: float,
    slack: float,
    columns: np.ndarray,
) -> np.ndarray:
    """Regress each of `columns` on the others, updating `dual` and its row of `weights` in place.

    Entry (i, j) has the penalty `lam * scale[i] * scale[j]`, and each regression is solved to
    about `slack` of it. Returns how far each moved, roughly in units of the objective.
    """
    size = len(target)
    active = np.empty(size, np.uint32)
    gram = np.empty(size * size, np.float32)
    fitted = np.empty(size)
    moved = np.zeros(size)
    for j in columns:
        row, wanted, penalty = weights[j], target[j], lam * scale[j] * scale
        tolerance = slack
        _combine(dual, row, fitted)
        for _ in range(MAX_ROUNDS):
            count = _select(row, wanted, fitted, penalty, j, active)
            _descend(dual, row, wanted, fitted, penalty, active[:count], gram, tolerance)
            _combine(dual, row, fitted)
            fitted[j] = wanted[j]
            residual, excess = 1.0, 0.0
            for i in range(size):
                residual -= row[i] * fitted[i]
                excess = max(excess, abs(wanted[i] - fitted[i]) / penalty[i] - 1)
            # A positive residual variance is the Schur complement that keeps `dual` definite.
            if residual > 0 and excess <= max(10 * slack, 0.05):
                for i in range(size):
                    moved[j] += (fitted[i] - dual[j, i]) ** 2 / residual**2
                    dual[j, i] = dual[i, j] = fitted[i]
                break
            tolerance /= 2
    return moved


@compiled
def _combine(dual: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """out = row @ dual, skipping zeros and taking four rows at a time to spare loads of `out`."""
    out[:] = 0
    used = np.flatnonzero(row)
    whole = len(used) // 4 * 4
    for at in range(0, whole, 4):
        i, j, k, m = used[at], used[at + 1], used[at + 2], used[at + 3]
        a, b, c, d = row[i], row[j], row[k], row[m]
        for n in range(len(out)):
            out[n] += a * dual[i, n] + b * dual[j, n] + c * dual[k, n] + d * dual[m, n]
    for i in used[whole:]:
        a = row[i]
        for n in range(len(out)):
            out[n] += a * dual[i, n]


@compiled
def _select(
    row: np.ndarray,
    wanted: np.ndarray,
    fitted: np.ndarray,
    penalty: np.ndarray,
    skip: int,
    active: np.ndarray,
) -> int:
    """List the weights that are not zero, or whose gradient says that they should not be."""
    count = 0
    for i in range(len(row)):
        if i != skip and (row[i] != 0 or abs(wanted[i] - fitted[i]) > penalty[i]):
            active[count] = i
            count += 1
    return count


@compiled
def _descend(
    dual: np.ndarray,
    row: np.ndarray,
    wanted: np.ndarray,
    fitted: np.ndarray,
    penalty: np.ndarray,
    active: np.ndarray,
    space: np.ndarray,
    tolerance: float,
) -> None:
    """The lasso over `active`, on a packed copy of its rows, each gathered when first needed.

    Only the gradient's change is kept in single precision, so rounding shrinks with the steps.
    """
    count = len(active)
    gram = space[: count * count].reshape(count, count)
    gathered = np.zeros(count, np.bool_)
    values, bounds = row[active], penalty[active]
    slope = wanted[active] - fitted[active]
    spent = np.zeros(count, np.float32)
    order, state, floor = np.arange(count).astype(np.uint32), np.uint64(1), 0.0
    for _ in range(MAX_PASSES):
        settled = True
        state = _shuffle(order, state)
        for a in order:
            free = values[a] + slope[a] - spent[a]
            new = np.sign(free) * max(abs(free) - bounds[a], 0.0)
            step = new - values[a]
            if abs(step) <= max(tolerance * bounds[a], floor) and (new != 0 or step == 0):
                continue
            settled = False
            if not gathered[a]:
                source = dual[active[a]]
                for b in range(count):
                    gram[a, b] = source[active[b]]
                gathered[a] = True
            values[a] = new
            floor = max(floor, 1e-6 * abs(step))
            short = np.float32(step)
            for b in range(count):
                spent[b] += short * gram[a, b]
        if settled:
            break
    row[active] = values


@compiled
def _shuffle(order: np.ndarray, state: np.uint64) -> np.uint64:
    """Fisher-Yates on a generator of its own, so that results repeat.

    A fixed order is many times slower when variables share one strong factor, as ratings do.
    """
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
    return state
