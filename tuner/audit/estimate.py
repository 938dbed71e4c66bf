"""How long the grids will train, from a few timed steps of each model."""

import math
import time
from itertools import product

import torch
from scipy.sparse import csr_array

from tuner import machine
from tuner.results.budget import count, duration
from tuner.results.space import Space
from tuner.search.plan import Plan
from tuner_models import ops
from tuner_models.base import Choice, Context
from tuner_models.embedding import Embedding
from tuner_models.training import run_epochs

STEPS = 4
DAY = 24 * 3600


def estimate(plan: Plan) -> str:
    torch.set_num_threads(1)
    seconds = sum(_training_seconds(space, plan.task.split.train) for space in plan.spaces)
    if not seconds:
        return "Estimate: one fit and one evaluation for each configuration, with no epochs to time"
    cores = min(machine.cores(), (plan.settings.workers or math.inf) * plan.settings.cpus_per_trial)
    wall = seconds / cores
    length = f"{wall / DAY:.1f} days" if wall >= 2 * DAY else duration(wall)
    return (
        f"Estimate: about {length} of training on {count(int(cores), 'core')} of this machine, "
        "less where trials stop early or have a GPU.\n"
        "Ctrl-C keeps what has finished. --time 1h samples within an hour instead."
    )


def _training_seconds(space: Space, train: csr_array) -> float:
    """Times one configuration of middling size, and scales that to the others."""
    if not issubclass(space.model, Embedding):
        return 0.0
    axes = {key: domain for key, domain in space.searched.items() if isinstance(domain, Choice)}
    grid = [space.build(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
    models = sorted((model for model in grid if isinstance(model, Embedding)), key=_step_size)
    middle = models[len(models) // 2]
    work = sum(_step_size(m) * m.epochs * math.ceil(train.nnz / m.batch) for m in models)
    return _step_seconds(middle, train) * work / _step_size(middle)


def _step_size(model: Embedding) -> int:
    return model.dim * (1 + getattr(model, "layers", 0))


def _step_seconds(model: Embedding, train: csr_array) -> float:
    ctx = Context(cache=machine.shared_work())
    net = model.network(train, ctx)
    loss = model.objective(net, model.encoder(net))
    steps = ops.Sampler(train, model.batch, False, net.noise, ctx.device).epoch()[:STEPS]
    rounds = run_epochs(net.parameters, loss, lambda: steps, lr=model.lr, epochs=2, ctx=ctx)
    warm, done = (time.thread_time() for _ in rounds)  # the first round loads the kernels
    return (done - warm) / len(steps)
