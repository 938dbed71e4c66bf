"""The plain torch and PyTorch Geometric models that the tests check ours against."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.workers.job import Job, epoch_seconds, serve
from tests.models.references import reference
from tuner.data import DataOptions, load
from tuner_models import model_class, ops
from tuner_models.base import Context


def run(job: Job) -> dict[str, Any]:
    pairs = load(DataOptions(data=job.source)).split.train
    model: Any = model_class(job.model)(**job.settings)

    def time(sparse: bool) -> float:
        plain = reference(model, pairs, Context(), sparse)
        decay = model.weight_decay()
        optimiser = torch.optim.Adam(plain.parameters(), model.lr, weight_decay=decay, fused=True)
        epoch = ops.Sampler(pairs, model.batch, False, plain.net.noise, "cpu").epoch()

        def train(batches: Iterator[torch.Tensor]) -> None:
            for triples in batches:
                optimiser.zero_grad()
                plain.loss(triples).backward()
                optimiser.step()

        return epoch_seconds(job, epoch, len(epoch), train)

    # PyG takes a graph as an edge list or as a CSR matrix; only these two models have the choice.
    layouts = (False, True) if job.model in ("gcn", "lrgccf") else (False,)
    return {"seconds": min(map(time, layouts))}


if __name__ == "__main__":
    serve(run)
