"""A run as an Optuna study."""

from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import tuner
from tests.report.runs import point
from tests.search.driving import invoke, plan_for, toys
from tuner.search.job import Outcome


def several_points(job, task, device):
    if job.source.endswith("Raises"):
        return Outcome(0.0, 1.0, error="no luck")
    values = np.random.default_rng(job.number + 1).uniform(0.1, 0.9, (4, 2)).tolist()
    points = (point({"ndcg": a, "aplt": b}, strength=at) for at, (a, b) in enumerate(values))
    return Outcome(0.0, 1.0, tuple(points))


@pytest.mark.parametrize("require", [[], ["ndcg>=0.7*best"]])
def test_the_best_trials_are_those_of_the_front(tmp_path, require):
    plan = plan_for(models=toys("Bowl", "Raises"), trials=20, out=tmp_path / "run", require=require)
    result = invoke(plan, work=several_points).close()
    journal = Path(tmp_path, "run", "study.journal")
    before, study = journal.read_bytes(), tuner.open_run(tmp_path / "run").study

    firsts = {row.trial.number: row for row in reversed(result.front)}
    assert len(firsts) > 1 and len(study.trials) == 20
    assert {each.number: (each.user_attrs["point"], each.values) for each in study.best_trials} == {
        number: (row.place, [row.point.val["ndcg"], row.point.val["aplt"]])
        for number, row in firsts.items()
    }
    assert {"values_ndcg", "values_aplt", "params_Bowl.x"} <= set(study.trials_dataframe())
    study.ask()
    assert journal.read_bytes() == before
    storage = JournalStorage(JournalFileBackend(str(journal)))
    assert optuna.load_study(study_name="search", storage=storage).metric_names == ["ndcg", "aplt"]
