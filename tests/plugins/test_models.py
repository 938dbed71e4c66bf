"""Models written as PyTorch's own tutorials would have them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.export.runs import finished_run
from tests.plugins.conftest import forget
from tests.search.driving import DATA
from tuner import plugins
from tuner.errors import InputError
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings
from tuner_models import isolation
from tuner_models.base import Context
from tuner_models.testing import all_scores, fitted, planted

SOURCE = """
import os, random
import numpy as np, torch
from torch import nn
from tuner_models.embedding import Embedding
from tuner_models.scorers import Products

seen = []

class Tower(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(dim, dim), nn.BatchNorm1d(dim), nn.Dropout(0.5))

    def vectors(self, x):
        seen.append({module.training for module in self.modules()})
        return x + self.layers(x) / 99

class Mine(Embedding):
    epochs: int = 6

    def encoder(self, net):
        print("building"); os.write(1, b"from C\\n")
        tower, scale = Tower(self.dim), 1 + random.random() + np.random.rand()
        net.parameters += tower.parameters()

        def encode(nodes):
            x = nn.functional.dropout(tower.vectors(net.table * scale), 0.3)
            return x if nodes is None else nn.functional.embedding(nodes, x)

        return encode

class Diverges(Embedding):
    def encoder(self, net):
        return lambda nodes: net.table if nodes is None else net.table[nodes]

    def fit(self, train, ctx):
        for epoch, scorer in enumerate(super().fit(train, ctx), 1):
            yield scorer if epoch < 9 else Products([each * np.nan for each in scorer.factors])
"""


@pytest.fixture(autouse=True)
def file(tuner):
    Path("mine.py").write_text(SOURCE)
    return Path("mine.py").resolve()


def test_it_trains_in_training_mode_and_scores_in_evaluation_mode(file):
    module, train = plugins.run_file(str(file)), planted()[0]
    outside = random.getstate()
    for scorer in isolation.fit(module.Mine(epochs=2), train, Context()):
        first, second = all_scores(scorer.build()), all_scores(scorer.build())
        assert (first == second).all()
    assert module.seen == [{True}, {False}, {False}] * 2 and random.getstate() == outside
    again, other = (all_scores(fitted(module.Mine(epochs=2), train, seed=n)) for n in (0, 1))
    assert (again == first).all() and (other != first).any()


def test_an_export_is_the_model_that_was_chosen_until_its_file_is_edited(tuner, file):
    run = finished_run(Path("run"), models="mine.py:Mine", trials=1, strengths=2)
    tuner("list")  # takes what the search printed
    assert json.loads(tuner("export", run, "--out", "model", "--json")[1])["reproduced"]
    assert prepare_resume(ResumeSettings(run=run, trials=2)).resumed

    file.write_text(SOURCE.replace("0.3", "0.4"))
    forget()
    with pytest.raises(InputError, match=r"mine\.py has changed since this run began"):
        prepare_resume(ResumeSettings(run=run, trials=2))
    status, _, errors = tuner("export", run, "--out", "refitted", "--refit")
    assert status == 2 and "has changed" in errors


def test_what_it_prints_stays_out_of_json(file):
    command = [
        sys.executable,
        "-m",
        "tuner",
        "fit",
        "--data",
        DATA,
        "--model=mine.py:Mine",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["model"] == "Mine"
    assert "building" in done.stderr and "from C" in done.stderr


def test_fit_keeps_an_epoch_from_before_it_diverged(tuner):
    status, output, errors = tuner("fit", "--data", DATA, "--model", "mine.py:Diverges", "--json")
    assert status == 0 and json.loads(output)["epoch"] == 7 and "not finite" in errors
