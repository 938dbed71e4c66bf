"""The plain torch and PyTorch Geometric models that the tests check ours against."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.workers.job import Job, epoch_seconds, median_seconds, ranked, serve, top_lists
from tests.models.references import reference
from tests.vnn.reference import Plain, plain_fit
from tuner_models import model_class, ops
from tuner_models.base import Context
from tuner_models.vnn.setup import Setup

HAVE_LAYOUTS = ("lightgcn", "ngcf", "gcn", "lrgccf")  # PyG takes an edge list or a CSR matrix
MOST_EDGES = 200_000  # beyond which an edge list, with a message for each edge, is the slower


def time_embedding(model: Any, pairs: Any, sparse: bool) -> float:
    plain = reference(model, pairs, Context(), sparse)
    decay = model.weight_decay()
    optimiser = torch.optim.Adam(plain.parameters(), model.lr, weight_decay=decay, fused=True)
    epoch = ops.Sampler(pairs, model.batch, False, plain.net.noise, "cpu").epoch()

    def train(batches: Iterator[torch.Tensor]) -> None:
        for triples in batches:
            optimiser.zero_grad()
            plain.loss(triples).backward()
            optimiser.step()

    return epoch_seconds(epoch, len(epoch), train)


@torch.no_grad()
def rank_vnn(model: Any, pairs: Any) -> dict[str, Any]:
    setup = Setup(model, pairs, Context())
    inputs = setup.whole.inputs
    plain, signals = Plain(setup.network, inputs), inputs.signals.to_dense()

    def rank(users: Any) -> Any:
        batches = zip(signals.split(32), inputs.sample_traits.T.split(32), strict=True)
        scores = torch.cat([plain(x[..., None], traits)[..., 0] for x, traits in batches])
        return top_lists(pairs, (scores if scores.shape == pairs.shape else scores.T).__getitem__)

    return {"seconds": ranked(pairs, rank)["seconds"]}  # untrained, so its lists mean nothing


def run(job: Job) -> dict[str, Any]:
    pairs, model = job.split().train, model_class(job.model)(**job.settings)
    if job.work == "rank":
        return rank_vnn(model, pairs)
    if job.model == "vnn":
        epochs = plain_fit(model, pairs, Context())
        next(epochs)
        return {"seconds": median_seconds(lambda: next(epochs))}
    layouts = (
        [True, False][: 1 + (pairs.nnz < MOST_EDGES)] if job.model in HAVE_LAYOUTS else [False]
    )
    return {"seconds": min(time_embedding(model, pairs, sparse) for sparse in layouts)}


if __name__ == "__main__":
    serve(run)
