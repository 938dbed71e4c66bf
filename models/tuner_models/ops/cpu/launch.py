"""Compiling kernels and running them on torch's number of threads."""

import ctypes
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from numba import njit

WORK_PER_THREAD = 1 << 20  # numbers handled; waking a thread for fewer does not pay

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
kernel: Callable[..., Any] = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)

# glibc would hand each step's large arrays back to the system, and fault them in again at the next.
if platform.libc_ver()[0] == "glibc":
    _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)

_pool = ThreadPoolExecutor(256, "kernel")  # starts threads only as they are needed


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
