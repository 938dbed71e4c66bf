"""Running one training step over many batches: a loop on the CPU, replayed graphs on CUDA."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

Step = Callable[[Tensor], None]

STEPS_PER_GRAPH = 8  # a replay costs the host about as much as a small step costs the GPU

# Trials share a process, each on a stream of its own, and torch captures one graph at a time.
_capturing = threading.RLock()


@contextmanager
def repeated(step: Step, device: str, capture: bool = True) -> Iterator[Step]:
    """A function that calls `step` on each slice of [steps, ...] batches, all of one shape."""
    if not capture or torch.device(device).type == "cpu":
        yield lambda batches: _loop(step, batches)
        return
    replay = _Replay(step)
    try:
        yield replay
    finally:
        replay.release()


def release(device: str) -> None:
    """Give a finished trial's GPU memory back, so that other processes can have it."""
    if torch.device(device).type == "cuda" and torch.cuda.is_initialized():
        with _capturing, suppress(RuntimeError):  # the trial's own error has been reported
            torch.cuda.empty_cache()


def _loop(step: Step, batches: Tensor) -> None:
    # On the calling thread, backward passes of trials that share a process do not queue.
    with torch.autograd.set_multithreading_enabled(False):
        for batch in batches:
            step(batch)


class _Replay:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._side: torch.cuda.Stream | None = None
        self._warm = False

    def __call__(self, batches: Tensor) -> None:
        caller = torch.cuda.current_stream()
        if caller != torch.cuda.default_stream():
            self._run(batches)
            return
        # The default stream cannot be captured.
        self._side = self._side or torch.cuda.Stream()
        self._side.wait_stream(caller)
        with torch.cuda.stream(self._side):
            self._run(batches)
        caller.wait_stream(self._side)

    def _run(self, batches: Tensor) -> None:
        if not self._warm:
            # A real step compiles the kernels and makes the buffers that outlive a step.
            _loop(self._step, batches[:1])
            batches, self._warm = batches[1:], True
        whole = len(batches) - len(batches) % STEPS_PER_GRAPH
        for group in (*batches[:whole].split(STEPS_PER_GRAPH), *batches[whole:].split(1)):
            if len(group):
                graph, static = self._graphs.get(len(group)) or self._capture(group)
                static.copy_(group)
                graph.replay()

    def _capture(self, group: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        static = group.clone()
        # Not `torch.cuda.graph`, which waits for the whole GPU and so for every other trial.
        with _capturing:
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                _loop(self._step, static)
            finally:
                graph.capture_end()
        self._graphs[len(group)] = graph, static
        return graph, static

    def release(self) -> None:
        torch.cuda.current_stream().synchronize()
        with _capturing:
            self._graphs.clear()
            torch.cuda.empty_cache()  # nothing else can reuse a finished graph's pool
