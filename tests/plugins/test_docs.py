"""The commands of docs/guide/plugins.md and docs/guide/data.md, as they are written."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pages import ROOT, blocks, commands
from tests.plugins.conftest import forget
from tuner.plugins import load
from tuner_models.testing import Contract


def test_the_page_shows_the_examples():
    files = [ROOT / "examples" / name for name in ("towers.py", "sage.py", "novelty.py")]
    assert blocks("docs/guide/plugins.md", "python") == [file.read_text() for file in files]


def test_the_plug_in_commands(tuner, tmp_path):
    shutil.copytree(ROOT / "examples", "examples")
    fit, search = ([*words, "--data", "demo:3000"] for words in commands("docs/guide/plugins.md"))
    status, out, err = tuner(*fit, "--json")
    assert status == 0, err
    assert json.loads(out)["val"]["novelty"] > 0

    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    command = [sys.executable, "-m", "tuner", *search, "--workers", "1"]
    done = subprocess.run(command, env=os.environ | store, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    points = list(csv.DictReader(Path("runs/sage/points.csv").read_text().splitlines()))
    assert {point["model"] for point in points} == {"Sage", "ease"}
    assert all(float(point["val_novelty"]) > 0 for point in points)
    assert not Path("runs/sage/errors.txt").exists()

    for name in "sage.py", "novelty.py":
        Path("examples", name).write_text("raise SystemExit('it was run')")
    trial = next(point["trial"] for point in points if point["model"] == "ease")
    for words in "report runs/sage", f"export runs/sage --trial {trial} --out model":
        forget()
        status, _, err = tuner(*words.split())
        assert status == 0, err
    assert json.loads(Path("model/export.json").read_text())["reproduced"]


def test_the_data_commands(tuner):
    prepared, fitted = (tuner(*words) for words in commands("docs/guide/data.md"))
    assert (prepared[0], fitted[0]) == (0, 0)
    assert "5,000 interactions" in prepared[1] and "Filtered the data" in prepared[2]
    users = [line.split()[0] for line in Path("split/test.tsv").read_text().splitlines()]
    assert len(users) == len(set(users)) > 100


class TestSage(Contract):
    @pytest.fixture
    def model(self):
        return load(f"{ROOT}/examples/sage.py:Sage")(dim=32, epochs=30)
