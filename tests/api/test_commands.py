import pandas as pd
import pytest

import tuner
from tests.export.runs import shop


def test_fit_and_evaluate_take_frames_and_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted = tuner.fit(shop(), "ease", recs="lists.tsv", quiet=True)
    lists = pd.read_csv(
        "lists.tsv", sep="\t", dtype={"user": str, "item": str}, keep_default_na=False
    )
    scored = tuner.evaluate(shop(), lists, baseline={"same": lists}, quiet=True)
    assert scored["test"]["ndcg"] == pytest.approx(fitted["test"]["ndcg"])
    assert scored["bounds"]["high_test_ndcg_vs_same"] == 0
    assert {path.name for path in tmp_path.iterdir()} <= {"lists.tsv", "cache"}


def test_an_audit_and_its_comparison_run_on_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = tuner.audit(shop(), models=["gfcf"], trials=1, quiet=True)
    assert (run.path / "audit.md").exists()
    table = tuner.compare(run, quiet=True).set_index(["name", "metric"])
    assert table.attrs["against"] == "gfcf"
    assert table["mean"]["gfcf", "ndcg"] == pytest.approx(run.front.test_ndcg[0])
