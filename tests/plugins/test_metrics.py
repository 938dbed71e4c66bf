import json
import math
import pickle
from collections import Counter
from pathlib import Path

import pytest

from tests.data.helpers import entries
from tests.plugins.conftest import forget
from tests.search.driving import DATA, invoke, plan_for
from tuner import plugins
from tuner.data import DataOptions, load
from tuner.errors import InputError
from tuner.results.stored import open_run
from tuner.search.execution.runner import run_job
from tuner.search.job import Job, Payload
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings
from tuner_metrics import METRICS
from tuner_metrics.base import PLUGINS

NOVELTY = f"{Path(__file__).parents[2]}/examples/novelty.py:novelty"
FIT = ("fit", "--data", DATA, "--model", "popularity", "--json")
OWN = """
from tuner_metrics.base import metric

@metric(maximise={maximise})
def Niche(lists):
    return -lists.list_sum(lists.part.degree).mean(1) / lists.k

@metric(maximise=False, task="rating", accuracy=True)
def squared(errors):
    return errors.square().mean(-1)

@metric(maximise=True)
def raises(lists):
    return 1 / 0

@metric(maximise=True)
def infinite(lists):
    return lists.slots / 0

@metric(maximise=True)
def per_user(lists):
    return lists.length

@metric(maximise=False)
def ndcg(lists):
    return lists.slots

def bare(lists):
    return lists.slots
"""


@pytest.fixture
def own(tmp_path, tuner):
    (tmp_path / "My File.py").write_text(OWN.format(maximise=True))
    return "My File.py"


def test_the_example_matches_a_plain_loop_in_fit_and_evaluate(tuner):
    fitted = json.loads(tuner(*FIT, "--metrics", NOVELTY, "--recs", "lists.tsv")[1])["test"]
    split = load(DataOptions(data=DATA)).split
    degree = Counter(item for _, item in entries(split, "train"))
    tested = {user for user, _ in entries(split, "test")}
    rows = [line.split("\t") for line in Path("lists.tsv").read_text().splitlines()]
    bits = [-math.log2(degree[item] / split.train.nnz) for user, item, _ in rows if user in tested]
    assert fitted["novelty"] == pytest.approx(sum(bits) / len(bits))
    flags = "--data", DATA, "--recs", "lists.tsv", "--json"
    scored = json.loads(tuner("evaluate", *flags, "--metrics", f"novelty@5,{NOVELTY}")[1])["test"]
    assert scored["novelty@5"] < scored["novelty"] == pytest.approx(fitted["novelty"])
    assert "novelty" not in json.loads(tuner(*FIT)[1])["test"]


def test_a_rating_metric(tuner, own):
    _, out, _ = tuner(*FIT, "--model", "biases", "--metrics", f"{own}:squared")
    values = json.loads(out)["val"]
    assert values["squared"] == pytest.approx(values["rmse"] ** 2)


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("raises", 1, "ZeroDivisionError: division by zero (line 14)"),
        ("infinite", 1, "gave inf"),
        ("per_user", 1, "shape [1]"),
        ("ndcg", 2, "built-in"),
        ("bare", 2, "@tuner_metrics.base.metric"),
        ("absent", 2, "must define absent"),
        ("Niche,gone.py:x", 2, "no file gone.py"),
        ("Niche,twin.py:Niche", 2, "one name"),
    ],
)
def test_faults_are_named(tuner, own, name, status, message):
    Path("twin.py").write_text(OWN.format(maximise=False))
    found, _, err = tuner(*FIT, "--metrics", f"{own}:{name}")
    assert (found, message in err) == (status, True), err
    assert METRICS["ndcg"].maximise


def test_a_reported_metric_that_is_not_finite_fails_the_trial(own):
    plan = plan_for(models="ease", metrics=f"{own}:infinite")
    *_, last = run_job(Job(0, "ease", {}, seed=0, threads=1), plan.task, "cpu")
    assert "The metric infinite gave inf" in last.error


def test_a_worker_needs_no_file(own):
    plan = plan_for(objectives=f"ndcg,{own}:Niche@5", models="ease")
    payload = pickle.dumps(Payload(plan.task, plugins.loaded()))
    forget()
    Path(own).unlink()
    pickle.loads(payload).unpack()
    assert PLUGINS["niche"].formula and set(PLUGINS) == {"niche"}


def test_a_run_is_read_without_its_file_and_resumed_with_it(own, tmp_path, monkeypatch):
    run, file = tmp_path / "run", tmp_path / own
    flags = {"objectives": f"ndcg,{own}:Niche", "require": f"{own}:Niche@5>=-99"}
    began = invoke(plan_for(models="ease", trials=2, out=run, **flags), work=run_job).close()
    values = [row.point.val for row in began.front]
    assert len(values) > 1 and began.hypervolume("val") > 0
    assert all(each["niche"] == pytest.approx(-each["arp"]) for each in values)

    monkeypatch.chdir(run)
    forget()
    file.write_text("raise SystemExit('it was run')")
    stored = open_run(run)
    assert [row.point.val for row in stored.result.front] == values
    assert stored.settings.require == ("niche@5>=-99",)
    asked = ResumeSettings(run=run, trials=3)
    for spoil, message in (
        (file.unlink, "Put that file back"),
        (lambda: file.write_text(OWN.format(maximise=False)), "had maximise=True"),
    ):
        spoil()
        with pytest.raises(InputError, match=message):
            prepare_resume(asked)
    forget()
    file.write_text(OWN.format(maximise=True))
    assert len(invoke(prepare_resume(asked), work=run_job).close().having("complete")) == 3

    record = json.loads((run / "settings.json").read_text())
    record["settings"]["metrics"] = [f"{file}:squared"]
    (run / "settings.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="names a file"):
        open_run(run)
