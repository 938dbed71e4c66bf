"""A cluster that grows and shrinks, shares no folder with the driver, and logs to a server."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.cli.watching import assert_whole, mlflow_runs, private_mounts, search, tuner
from tests.search.driving import read_journal
from tests.search.execution.hosting import hosted
from tuner.search.execution import watchdog
from tuner.tracking import store

PLUG_IN = """
import os, time
from typing import Annotated
from tuner_models import model_class
from tuner_models.base import Model, Range
from tuner_models.scorers import Products

class Located(Products):
    facts = property(lambda self: {"node": float(os.environ["NODE_NAME"])})

class Mine(Model):
    x: Annotated[float, Range(0.0, 1.0)] = 0.5

    def fit(self, train, ctx):
        assert not os.path.exists(__file__)
        time.sleep(0.7)
        (scorer,) = model_class("popularity")().fit(train, ctx)
        scorer.__class__ = Located
        yield scorer
"""


@contextmanager
def mlflow_server(folder):
    """Gives the address at once, and a function that starts the server there."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    env = os.environ | store.ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    servers = []
    try:
        yield (
            f"http://127.0.0.1:{port}",
            lambda: servers.append(
                psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
            ),
        )
    finally:
        for server in servers:
            watchdog.end({server, *server.children(recursive=True)})


@private_mounts
def test_a_search_follows_the_cluster_and_mlflow_catches_up(tmp_path):
    budget, steps = 40, []
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        (folder / "mine.py").write_text(PLUG_IN)
        hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', name]
        with hosted(hiding, num_cpus=1) as ray, mlflow_server(tmp_path) as (uri, serve):

            def grow_then_shrink(driver):
                record = folder / "run" / "study.journal"
                trials = read_journal(record)[1] if record.exists() else []
                nodes = [trial.points[0].facts["node"] for trial in trials if trial.points]
                if not steps and nodes:  # MLflow has been down so far
                    steps.extend([ray.order("add"), serve()])
                elif nodes.count(1) >= 2:
                    steps.append(ray.order("remove"))
                return len(steps) == 3

            seen = search(
                folder,
                *f"--models mine.py:Mine --trials {budget} --strengths 1".split(),
                meddle=grow_then_shrink,
                MLFLOW_TRACKING_URI=uri,
                RAY_ADDRESS=ray.address,
                TMPDIR=name,
                **ray.variables,
            )
            assert_whole(seen, budget, uri)
        nodes = [trial.points[0].facts["node"] for trial in seen.trials]
        assert len(steps) == 3 and set(nodes) == {0, 1} and nodes[-1] == 0

        home = tuner(folder, "mirror", "run")
        assert_whole(home, budget)
        client, parent, _ = mlflow_runs(folder)
        assert "report.html" in {each.path for each in client.list_artifacts(parent.info.run_id)}
