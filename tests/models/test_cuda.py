"""What only a real GPU can show. The contract and the references cover agreement with the CPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import run_trial
from tuner_models import MODELS, model_class, ops
from tuner_models.base import Context
from tuner_models.testing import planted, shortened

TRAINED = [name for name in MODELS if "batch" in model_class(name).model_fields and name != "pyg"]


@pytest.mark.parametrize("name", TRAINED)
def test_an_epoch_never_waits_for_the_gpu(name, cuda):
    fit = model_class(name)(epochs=12, batch=30).fit(planted()[0], Context(cuda))
    for _ in range(3):  # set-up and capture
        next(fit)
    torch.cuda.set_sync_debug_mode("error")
    try:
        scorer = next(fit)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert scorer.scores(slice(0, 5)).is_cuda
    fit.close()


@pytest.mark.parametrize("metrics", [("ndcg", "aplt"), ("rmse", "ndcg", "aplt")], ids="+".join)
def test_trials_that_share_a_card_give_the_points_of_the_cpu(metrics, cuda):
    task = Task(load(DataOptions(data="demo:8000")).split, metrics)
    kinds = [model_class(name) for name in MODELS]
    models = [
        shortened(kind()) for kind in kinds if not task.predicts_ratings or "rating" in kind.tasks
    ]

    def points(model, device=cuda):
        ops.use_own_stream(device)
        (found,) = run_trial(model, task, Context(device), evaluations=1, strengths=3)
        return found

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(points, models * 4))
    alone = [points(model, "cpu") for model in models]
    for model, shared, expected in zip(models * 4, together, alone * 4, strict=True):
        for point, same in zip(shared, expected, strict=True):
            for name in metrics:
                assert point.val[name] == pytest.approx(same.val[name], abs=0.005), (model, name)


def test_a_running_trial_keeps_its_stream_to_itself_however_many_come_and_go(cuda):
    def own():
        ops.use_own_stream(cuda)
        return torch.cuda.current_stream()

    with ThreadPoolExecutor(1) as lasting:
        kept = lasting.submit(own).result()
        for _ in range(70):
            with ThreadPoolExecutor(1) as brief:
                assert brief.submit(own).result() not in (kept, torch.cuda.default_stream())
