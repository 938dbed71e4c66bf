from pathlib import Path

import pytest

from tuner.plugins import load
from tuner_models import MODELS, model_class
from tuner_models.blend import Blend, Member
from tuner_models.embedding import Embedding
from tuner_models.testing import Contract

# The defaults suit catalogues of thousands of items, not ninety.
SMALL_DATA = {"gfcf": {"rank": 8}, "chebycf": {"rank": 8}, "ials": {"dim": 4}}


class TestEveryModel(Contract):
    @pytest.fixture(params=MODELS)
    def model(self, request):
        kind = model_class(request.param)
        # Thirteen steps an epoch, so that CUDA replays both its long and its short graph.
        settings = {"epochs": 12, "batch": 150, "lr": 0.01} if issubclass(kind, Embedding) else {}
        return kind(**settings, **SMALL_DATA.get(request.param, {}))

    def personalises(self, model):
        return type(model).__name__ not in ("Popularity", "Trending", "Biases")


class TestOtherSettings(Contract):
    @pytest.fixture(params=["softmax", "gatv2", "sparse ease", "dan", "blend"])
    def model(self, request):
        short, kind = {"epochs": 12, "batch": 150}, model_class
        members = Member("ease", {}, 0, 2.0), Member("chebycf", {"rank": 8}, 0, 0.5)
        return {
            "softmax": kind("lightgcn")(**short, loss="softmax", negatives=31, sender_power=0.3),
            "gatv2": kind("pyg")(**short, conv="gatv2"),
            "sparse ease": kind("ease")(neighbours=20),
            "dan": kind("ease")(dropout=0.5, slack=0.2, input_power=0.2),
            "blend": Blend.of(members),
        }[request.param]


class TestTheExampleInTheDocs(Contract):
    @pytest.fixture
    def model(self, tmp_path):
        page = (Path(__file__).parents[2] / "docs/reference/models.md").read_text(encoding="utf-8")
        (tmp_path / "mine.py").write_text(page.split("```python")[1].split("```")[0])
        return load(f"{tmp_path / 'mine.py'}:LastLayer")(epochs=12, batch=150)
