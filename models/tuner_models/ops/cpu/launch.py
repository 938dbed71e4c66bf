"""Compiling kernels and running them on torch's number of threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from tuner_models.ops.compiling import POOL, jit

WORK_PER_THREAD = 1 << 20  # numbers handled; waking a thread for fewer does not pay

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
kernel = jit(nogil=True, **_OPTIONS)
# A step of an inner loop. It cannot allocate, as counting references would cost more than it does.
inner = jit(forceinline=True, _nrt=False, **_OPTIONS)

_pool = ThreadPoolExecutor(256, POOL)  # starts threads only as they are needed


def arrays(*values: Any) -> list[Any]:
    """Tensors as NumPy views; anything else as it is."""
    return [v.numpy(force=True) if isinstance(v, torch.Tensor) else v for v in values]


def in_parts(function: Callable[..., None], work: int, *values: Any) -> None:
    """Call `function(part, parts, ...)` for each part. No result may depend on their number."""
    parts = max(1, min(torch.get_num_threads(), work // WORK_PER_THREAD))
    views = arrays(*values)
    others = [_pool.submit(function, part, parts, *views) for part in range(1, parts)]
    function(0, parts, *views)
    for other in others:
        other.result()


@kernel
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    return count * part // parts, count * (part + 1) // parts
