import json
from pathlib import Path

import pytest

from tests.search.driving import DATA, drive, plan_for
from tuner.results.columns import reported
from tuner_metrics import METRICS
from tuner_models import MODELS


@pytest.fixture
def answer(tuner):
    def run(line):
        status, out, err = tuner(*line.split(), "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_lists_from_fit_score_the_same_in_evaluate(answer):
    assert answer(f"data {DATA} --out split")["interactions"] == 3000
    common = "--data split --recs lists.tsv --metrics ndcg@30"
    fitted = answer(f"fit --model ease --strength 0.5 {common}")
    scored = answer(f"evaluate {common}")["test"]
    assert scored["ndcg@30"] > 0
    assert scored == pytest.approx({name: fitted["test"][name] for name in scored}, abs=1e-6)


def test_fit_repeats_a_point_of_a_search(answer, tmp_path):
    result = drive(plan_for(models="bprmf", set=["epochs=4"], trials=1), tmp_path)
    point = next(row.point for row in result.rows() if row.point.epoch < 4 and row.point.strength)
    flags = f"--set epochs={point.epoch} --strength {point.strength}"
    fitted = answer(f"fit --data {DATA} --model bprmf {flags} --device cpu")
    assert fitted["epoch"] == point.epoch
    recorded = reported(result.goal, point.val)
    assert fitted["val"] | {"seconds": 0} == pytest.approx(recorded | {"seconds": 0})


def test_fit_without_validation_reports_test_alone(answer):
    fitted = answer(f"fit --data {DATA} --model popularity --no-validation")
    assert fitted["test"]["ndcg"] > 0 and fitted["val"].get("ndcg") is None


def test_a_rating_model_is_fitted_for_ratings(answer):
    assert 0 < answer(f"fit --data {DATA} --model biases")["test"]["rmse"] < 2


def test_list_names_every_model_and_metric(answer, tuner):
    listed = answer("list")
    assert list(listed["models"]) == list(MODELS) and list(listed["metrics"]) == list(METRICS)
    assert listed["metrics"]["umad"]["direction"] == "minimise"
    assert all(name in tuner("list")[1] for name in ("lightgcn", "worst_ndcg", "demo"))


def test_a_file_name_is_shown_as_text(tuner):
    Path("[red]a:smile:.csv").write_text("user,item\n1,2\n1,3\n2,2\n")
    status, out, _ = tuner("data", "[red]a:smile:.csv")
    assert status == 0 and "[red]a:smile:.csv" in out
