"""Putting arrays on a device, and finding that device's kernels."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner_models.ops.constants import STREAMS

_choosing = threading.Lock()
_owners: dict[torch.cuda.Stream, threading.Thread] = {}


def dense(array: np.ndarray, device: str | torch.device) -> Tensor:
    """A contiguous float32 copy of `array` on the device."""
    return torch.from_numpy(np.array(array, np.float32, order="C")).to(device)


def kernels(tensor: Tensor) -> Any:
    """The `cpu` or the `cuda` package. Both offer the same functions; `cpu` documents them."""
    return _package(tensor.is_cuda)


@cache
def _package(on_gpu: bool) -> Any:
    return import_module(f"{__package__}.{'cuda' if on_gpu else 'cpu'}")


@cache
def fault(device: str) -> str:
    """Why our kernels cannot run on the device, as with an old driver or no C compiler; or ''."""
    try:
        with selected(device):
            numbers = torch.zeros(8, device=device)
            kernels(numbers).draw(numbers, torch.ones(1, dtype=torch.int64, device=device), 1)
            numbers.sum().item()
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().partition('\n')[0][:200]}"
    return ""


def is_out_of_memory(error: Exception) -> bool:
    """From torch's allocator, or from CUDA itself or one of its libraries."""
    texts = "out of memory", "ALLOC_FAILED"
    return isinstance(error, RuntimeError) and any(text in str(error) for text in texts)


def selected(device: str) -> AbstractContextManager[None]:
    """Triton and graph capture use the thread's current GPU, whichever a tensor is on."""
    return torch.cuda.device(device) if torch.device(device).type == "cuda" else nullcontext()


def wait(device: str) -> None:
    """Let this thread's queued work finish, but not that of other trials on the same GPU."""
    if torch.device(device).type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def use_own_stream(device: str) -> None:
    """From now on, let this thread's kernels run beside those of other threads."""
    on_gpu = torch.device(device).type == "cuda"
    if on_gpu and torch.cuda.current_stream(device) == torch.cuda.default_stream(device):
        with _choosing:
            torch.cuda.set_stream(_claim(torch.cuda.Stream(device) for _ in range(STREAMS)))
            # torch loads its CUDA linear algebra on first use, and fails if two threads race to.
            torch.linalg.inv(torch.eye(1, device=device))


def _claim(streams: Iterable[torch.cuda.Stream]) -> torch.cuda.Stream:
    """The first that no live thread owns. Two on one stream would capture each other's kernels."""
    for stream in streams:
        if stream not in _owners or not _owners[stream].is_alive():
            _owners[stream] = threading.current_thread()
            return stream
    raise RuntimeError(f"at most {STREAMS} trials can share a GPU, and so many are running")
