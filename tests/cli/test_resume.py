import json
from pathlib import Path

import pytest

from tests.audit.planning import plan_for as audit_for
from tests.search.driving import invoke
from tuner.search.execution import cluster
from tuner.search.execution.runner import run_job
from tuner.tracking import store


def test_a_folder_that_is_no_run(tuner):
    status, _, err = tuner("resume", "nowhere")
    assert status == 2 and "nowhere/settings.json" in err and not Path("nowhere").exists()


def test_an_audit_killed_at_its_end_is_written_without_ray(tuner, monkeypatch):
    for name, value in (store.ENVIRONMENT | store.DEFAULTS).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://")
    monkeypatch.setattr(cluster, "import_ray", lambda embedded: pytest.fail("Ray was started"))
    invoke(audit_for(models="itemknn,rp3beta", trials=2, out="my run"), work=run_job)

    status, out, err = tuner("resume", "my run", "--json")
    assert status == 0 and json.loads(out)["trials"]["complete"] == 2
    assert "already complete" in err and "tuner resume 'my run' --trials 4" in err
    assert "ItemKNN" in Path("my run/audit.md").read_text()
