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
from tests.search.toys import popular
from tuner import plugins
from tuner.errors import InputError
from tuner.evaluation.single import load_task
from tuner.evaluation.trial import training
from tuner.export.contents import on_all_data
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings, SearchSettings
from tuner_models import isolation
from tuner_models.base import Context, Model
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


def test_a_model_can_read_the_ids_times_and_weights_of_train(tuner):
    rows = [(f"u{u}", f"i{(u + n) % 9}", 10 * n + u) for u in range(5) for n in range(6)]
    rows += [rows[0], rows[7], rows[7], ("u0", "i1", 999)]
    Path("log.csv").write_text("user,item,time\n" + "".join(f"{u},{i},{t}\n" for u, i, t in rows))
    seen = []

    class Reader(Model):
        def fit(self, train, ctx):
            users, items = train.tocoo().coords
            times = [None] * train.nnz if ctx.times is None else ctx.times
            seen.append(
                list(zip(ctx.user_ids[users], ctx.item_ids[items], times, ctx.weights, strict=True))
            )
            yield popular(train, ctx)

    for split_by in "time", "random":
        settings = SearchSettings(data="log.csv", split_by=split_by)
        loaded, task = load_task(settings, ["ndcg"])
        for each in task, on_all_data(loaded, task, settings):
            next(training(Reader(), each, Context()))
    by_time, refitted, at_random, _ = seen
    assert len(refitted) == 30 > len(by_time)
    assert all(weight == rows.count((u, i, time)) > 0 for u, i, time, weight in by_time)
    pairs = [row[:2] for row in rows]
    assert all(weight == pairs.count((u, i)) for u, i, _, weight in refitted)
    assert all((time, weight) == (None, pairs.count((u, i))) for u, i, time, weight in at_random)
