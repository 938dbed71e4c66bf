"""The `tuner` commands of the manual, as written but for a budget of two trials and no Ray."""

import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.export.runs import shop
from tests.pages import ROOT, commands, shell_lines
from tests.search.driving import in_this_process
from tuner import load
from tuner.search.execution import cluster
from tuner.tracking import store


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/guide/export.md", "docs/guide/rerankers.md"]
)
def test_the_commands_run(page, tuner, monkeypatch):
    for name, value in (store.ENVIRONMENT | store.DEFAULTS).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(cluster, "import_ray", lambda embedded: None)
    monkeypatch.setattr("tuner.search.run.run_on_workers", in_this_process)
    frame = shop(users=400)
    frame.assign(timestamp=1_700_000_000 + np.arange(len(frame)) % 997).to_csv(
        "ratings.csv", index=False
    )
    shutil.copytree(ROOT / "examples", "examples")
    assert len(commands(page)) >= 5
    for line in shell_lines(page):
        if line.startswith("printf "):  # which writes a small input
            subprocess.run(line, shell=True, check=True)
        if not line.startswith("tuner "):
            continue
        words = shlex.split(line, comments=True)[1:]
        budget = ["--trials", "2"] if words[0] in ("search", "audit") else []
        status, _, errors = tuner(*words, *budget)
        assert status == 0, (words, errors)
    assert Path("lists.tsv").stat().st_size
    if page == "docs/tutorial.md":
        assert "visitor" in set(load("next").users) - set(load("final").users)
