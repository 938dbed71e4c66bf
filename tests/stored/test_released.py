"""What 0.1.0 wrote, from generated data. The runs lack only their report and their plot.

by_group: --tail, --objectives ndcg,aplt,umad and a trained model, on float ids with dislikes and
unrated rows. by_time: --split-by global-time, with repeated pairs and late users. export is
trial 1, point 9 of by_group. Each .tsv holds the lists that 0.1.0 served.
"""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tests.search.driving import invoke
from tuner import load, open_run
from tuner.data import DataOptions
from tuner.data import load as load_data
from tuner.results import stored
from tuner.results.columns import as_csv, columns
from tuner.search.execution.runner import run_job
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings

RUNS = {
    "by_group": {"data": "ratings.csv", "tail": "tail.txt"},
    "by_time": {"data": "orders.csv"},
}
HYPERVOLUME = {"by_group": 0.28204341574980396, "by_time": 0.282947881012009}
PREDATED = {
    "by_group": ["negative ratings", "without a rating", "tail file", "unlike", "hypervolume"],
    "by_time": ["repeated pair"],
}
CHOICE = {"by_group": ["--trial", 1, "--point", 9], "by_time": ["--require", "aplt>=0.5"]}


@pytest.fixture(autouse=True)
def copies(tuner):  # noqa: F811
    shutil.copytree(Path(__file__).with_name("0.1.0"), ".", dirs_exist_ok=True)


def assert_lists(found, file):
    expected = pd.read_csv(file, sep="\t", dtype={"user": str})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_and_says_what_it_predates(name):
    with pytest.warns(UserWarning, match="predates") as said:
        assert open_run(name).hypervolume == pytest.approx(HYPERVOLUME[name], rel=1e-12)
    for warning, rule in zip(said, PREDATED[name], strict=True):
        assert rule in str(warning.message)
    result = stored.open_run(Path(name)).result
    for file, rows in ("points", list(result.rows())), ("front", result.front):
        now = as_csv(columns(result.goal, list(result.rows())), rows)
        before = Path(name, f"{file}.csv").read_text()
        assert list(csv.DictReader(now.splitlines())) == list(csv.DictReader(before.splitlines()))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reports(name, tuner):  # noqa: F811
    status, _, errors = tuner("report", name)
    page = Path(name, "report.html").read_text()
    assert status == 0 and all(rule in errors and rule in page for rule in PREDATED[name])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_under_its_own_rules(name):
    before = stored.open_run(Path(name))
    for trials in 3, 4:  # the second time from the raised format
        plan = prepare_resume(ResumeSettings(run=name, trials=trials, **RUNS[name]))
        assert plan.task.split.fingerprint == before.record["data"]["fingerprint"]
        assert all(rule in " ".join(plan.notes) for rule in PREDATED[name])
        invoke(plan, work=run_job).close()
    after = stored.open_run(Path(name)).result
    assert [vars(each) for each in after.trials[:2]] == list(map(vars, before.result.trials))
    assert len(after.having("complete")) == 4 and after.reference == before.result.reference


@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports_the_same_lists(name, tuner):  # noqa: F811
    moved = [f"--{flag}={path}" for flag, path in RUNS[name].items()]
    status, output, errors = tuner("export", name, "--out=model", "--json", *moved, *CHOICE[name])
    assert status == 0 and json.loads(output)["reproduced"] and "predates" in errors
    assert_lists(load("model").recommend(), f"{name}.tsv")


def test_an_export_recommends_the_same_lists_for_ids_however_they_are_typed(tuner):  # noqa: F811
    assert tuner("recommend", "export", "--out", "lists.tsv")[0] == 0
    assert_lists(pd.read_csv("lists.tsv", sep="\t", dtype={"user": str}), "by_group.tsv")
    model = load("export")
    own = list(model.recommend("701.0").item)
    assert all(list(model.recommend(user).item) == own for user in (701, 701.0, "701"))


def test_a_ready_split_with_labels_and_a_dev_file_reads_as_it_did():
    old, new = (load_data(DataOptions(data="clicks", rules=rules)).split for rules in (1, 2))
    assert old.fingerprint == "7c6f32f556808f46" != new.fingerprint


def test_an_old_journal_that_lacks_a_trials_line_is_refused(tuner):  # noqa: F811
    journal = Path("by_time/study.journal")
    lines = journal.read_text().splitlines(keepends=True)
    Path("by_time/points.csv").unlink()
    for at in [at for at, line in enumerate(lines) if '"trial":{' in line]:
        journal.write_text("".join(lines[:at] + lines[at + 1 :]))
        status, _, errors = tuner("report", "by_time")
        assert status == 2 and "damaged" in errors
