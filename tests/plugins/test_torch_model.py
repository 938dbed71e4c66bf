"""A plain module as a model, and the files beside a plug-in."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pages import ROOT
from tests.plugins.conftest import forget
from tests.search.driving import DATA
from tuner import plugins
from tuner_models import Model
from tuner_models.testing import Contract, fitted, planted

SCORING = """
from layers.towers import Network
from tuner_models.torch_model import TorchModel

class ByScores(Network):
    vectors = property()  # so that it has none

    def scores(self, users):
        from beside import SIGN
        return SIGN * self.dropout(self.users(users)) @ self.items.weight.T

class Mine(TorchModel):
    def module(self, train, ctx):
        return ByScores(*train.shape, 16)
"""


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "code" / "layers").mkdir(parents=True)
    shutil.copy(ROOT / "examples/towers.py", folder)
    (folder / "signs.py").write_text("from . import one\nSIGN = one.VALUE")
    (folder / "one.py").write_text("VALUE = 1")
    for name, text in {"mine": SCORING, "beside": "from layers.signs import SIGN"}.items():
        folder.with_name(f"{name}.py").write_text(text)
    folder.with_name("unused.py").write_text("secret")
    return f"{folder.parent}/mine.py:Mine"


class TestModules(Contract):
    @pytest.fixture(params=["vectors", "scores"])
    def model(self, request, source):
        source = source if request.param == "scores" else f"{ROOT}/examples/towers.py:Towers"
        return plugins.load(source)(epochs=6, batch=300)

    def test_agrees_across_devices(self, model, cuda):
        """Dropout draws other numbers there, so it need only learn."""
        assert fitted(model, planted()[0], cuda).scores(slice(0, 3)).isfinite().all()


def test_a_node_without_the_files_runs_it(source, tmp_path):
    plugins.load(source)
    assert set(plugins.loaded().imported) == {
        "beside",
        *(f"layers{each}" for each in ("", ".towers", ".signs", ".one")),
    }
    sent = pickle.dumps(plugins.loaded())
    shutil.rmtree(tmp_path / "code")
    script = (
        "import pickle, sys; from tuner import plugins; from tuner_models.testing import *;"
        "plugins.receive(pickle.load(sys.stdin.buffer));"
        f"print(all_scores(fitted(plugins.load({source!r})(epochs=1), planted()[0])).shape)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert done.stdout.strip() == b"(120, 90)", done.stderr.decode()


def test_it_exports_and_an_edited_import_is_noticed(source, tuner, tmp_path):
    status, _, err = tuner("fit", "--data", DATA, "--model", source, "--set=epochs=3", "--out=m")
    assert status == 0, err
    about = json.loads(Path("m/export.json").read_text())
    assert about["reproduced"]
    forget()
    (tmp_path / "code/layers/one.py").write_text("VALUE = -1")
    status, _, err = tuner("refresh", "m", "--data", DATA, "--out=again")
    assert status == 2 and "one.py has changed" in err


@pytest.mark.parametrize(("gives", "said"), [([[0.5]], "yielded a list"), (None, "nothing")])
def test_the_wrong_thing_is_answered_with_what_to_yield(gives, said):
    class Wrong(Model):
        def fit(self, train, ctx):
            return gives

    with pytest.raises(TypeError, match=f"{said}.*Products.of_vectors"):
        fitted(Wrong(), planted()[0])
