"""How much memory this machine's GPUs offer to trials, found without starting CUDA."""

import math
import subprocess

USABLE = 0.9  # the rest is for CUDA's context, and for what the allocator leaves unused


def smallest() -> float:
    """In bytes. Infinite if the driver does not say, which leaves only the retry of a trial."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        mebibytes = subprocess.check_output(query, stderr=subprocess.DEVNULL, timeout=30).split()
        return USABLE * min(map(int, mebibytes)) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return math.inf
