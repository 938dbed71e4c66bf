import pytest

from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import run_trial
from tuner_models import MODELS, model_class
from tuner_models.base import Context
from tuner_models.embedding import Embedding

EMBEDDINGS = [name for name in MODELS if issubclass(model_class(name), Embedding)]


@pytest.fixture(scope="module", params=["amazon-boys-girls", "ml-100k/u.data"])
def task(request, shared):
    return Task(load(DataOptions(data=str(shared / "data" / request.param))).split, ("ndcg",))


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_defaults_beat_popularity_at_some_epoch(name, task):
    def ndcgs(name):
        for (point,) in run_trial(model_class(name)(), task, Context()):
            yield point.val["ndcg"]

    baseline = next(ndcgs("popularity"))
    assert any(ndcg > 1.2 * baseline for ndcg in ndcgs(name))
