"""Each Triton kernel on small CPU tensors, so with no GPU. Run by `test_triton.py`.

`interpret` compares the results with the CPU kernels', and needs TRITON_INTERPRET=1. The
interpreter checks no types, so `compile` builds the same calls for an H100, and launches nothing.
"""

import copy
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import torch
import triton
from scipy import sparse
from triton.backends.compiler import GPUTarget

from tuner_models.ops import cpu, cuda
from tuner_models.ops.graph import FAR, Within
from tuner_models.ops.sparse import Sparse

NODES = 24


def graph():
    """Symmetric, with long, middling, short and empty rows."""
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((NODES, NODES)) * (rng.random((NODES, NODES)) < 0.06), 1)
    upper[0, 1:19] = upper[1, 2:7] = 0.5
    upper[:, -1] = 0
    return Sparse.from_scipy(sparse.csr_array(upper + upper.T))


def cases():
    """A kernel's name and its arguments. Widths are no powers of two, so that masks matter."""
    torch.manual_seed(0)
    matrix, normal = graph(), torch.randn
    entries, x = len(matrix.indices), normal(NODES, 72)
    ids, step, batch = torch.randint(NODES, (5, 3)), torch.tensor([1 << 61]), torch.tensor([20, 21])
    triples, penalised = normal(3, 5, 12), normal(3, 5, 6)
    near = Within(cpu.distances(matrix, batch, 2, FAR), 2, 1, 0)

    yield "pull", (matrix, x, None)
    yield "pull", (matrix, x, normal(entries, 3))
    yield "pull", (matrix, x, None, torch.zeros_like(x), 0.5, normal(NODES, 72), 2.0, near)
    yield "dense_by_sparse", (normal(72, NODES), matrix, normal(72, NODES))
    for maximum in False, True:
        yield "row_totals", (matrix, normal(entries, 3), maximum)
    yield "distances", (matrix, batch, 2, FAR)
    yield "entry_dots", (matrix, x, normal(NODES, 72), 3)
    yield "row_dots", (x[:5], x, ids)
    yield "gather", (x, ids)
    yield "sum_rows", (x, ids, normal(5, 3))
    for weights in None, normal(5, 3):
        yield "add_rows", (x, ids, normal(5, 72), weights)
    for touched in None, [torch.arange(NODES)[:, None]]:
        state = x, torch.rand(2, *x.shape), normal(x.shape), touched, torch.tensor([0.2, 0.002])
        yield "adam", (*state, (0.01, 0.1, 0.9, 0.999, 1e-8))
    yield "bpr", (triples, penalised, 0.1)
    yield "bpr_backward", (triples, penalised, 0.1, normal(5), torch.tensor(2.0))
    yield "unit", (x,)
    yield "unit_backward", (*cpu.unit(x), normal(x.shape))
    for dtype in torch.float32, torch.float64:
        yield "draw", (torch.zeros(1100, dtype=dtype), step, 3)
    for rows in None, torch.randperm(NODES):
        yield "drop", (normal(NODES, 10), step, 2, rows, 0.3)


def effects(package, name, arguments):
    """What a call returns, and what it leaves in its arguments."""
    arguments = copy.deepcopy(arguments)
    returned = getattr(package, name)(*arguments)
    return returned, [each for each in arguments if isinstance(each, torch.Tensor)]


def interpret():
    for name, arguments in cases():
        tolerance = 0 if name == "draw" else 1e-5
        torch.testing.assert_close(
            effects(cuda, name, arguments),
            effects(cpu, name, arguments),
            rtol=tolerance,
            atol=tolerance,
            msg=lambda text, name=name: f"{name}: {text}",
        )
        print(name)


def compile_for_an_h100():
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )
    run = triton.JITFunction.run

    def build(kernel, *arguments, warmup, **options):
        built = run(kernel, *arguments, warmup=True, **options)
        assert built.asm["cubin"] and built.metadata.enable_fp_fusion
        print(built.name)

    triton.JITFunction.run = build
    warnings.filterwarnings("error", ".*FP_FUSION")
    for name, arguments in cases():
        getattr(cuda, name)(*arguments)


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_for_an_h100}[sys.argv[1]]()
