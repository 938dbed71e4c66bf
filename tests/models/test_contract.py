import pytest

from tuner_models import MODELS, model_class
from tuner_models.embedding import Embedding
from tuner_models.testing import Contract

# The defaults suit catalogues of thousands of items, not ninety.
SMALL_DATA = {"gfcf": {"rank": 8}}


class TestEveryModel(Contract):
    @pytest.fixture(params=MODELS)
    def model(self, request):
        kind = model_class(request.param)
        # Thirteen steps an epoch, so that CUDA replays both its long and its short graph.
        settings = {"epochs": 12, "batch": 150, "lr": 0.01} if issubclass(kind, Embedding) else {}
        return kind(**settings, **SMALL_DATA.get(request.param, {}))

    def personalises(self, model):
        return type(model).__name__ not in ("Popularity", "Biases")
