"""Each folder of `cases/` in TUNER_TEST_DATA gives the result that its expected.md asks for."""

import json
import re

import pandas as pd
import pytest

from tests.cli.conftest import tuner  # noqa: F401
from tests.export.runs import finished_run
from tuner import load

pytestmark = pytest.mark.filterwarnings("error:Unknown users")


@pytest.fixture
def case(shared, request):
    """The folder that has the test's name."""
    return shared / "cases" / request.node.originalname.removeprefix("test_").replace("_", "-")


@pytest.fixture
def run(tuner):  # noqa: F811
    def run(*arguments, status=0):
        """The JSON that a command prints, or its message if it must fail."""
        found, output, errors = tuner(*arguments, "--json")
        assert found == status, errors
        return " ".join(errors.split()) if status else json.loads(output)

    return run


def counts(facts):
    return facts["users"], facts["items"], facts["interactions"]


def pairs(path):
    rows = pd.read_csv(path, sep="\t", header=None, dtype=str).iloc[:, :2]
    return set(map(tuple, rows.to_numpy())) - {("user", "item")}


def exported(case, run, tmp_path, *flags, **options):
    search = {"models": "ease", "objectives": "ndcg", "k": 5, "trials": 1}
    finished_run(tmp_path / "run", data=str(case / "orders.csv"), **search, **options)
    run("export", "run", "--out", "model", *flags)
    run("recommend", "model", "--users", case / "users.txt", "--out", "asked.tsv")
    orders = pd.read_csv(case / "orders.csv", dtype=str)
    return orders, pairs("asked.tsv")


def test_every_case_has_a_test(shared):
    names = {f"test_{each.name.replace('-', '_')}" for each in (shared / "cases").glob("*/")}
    assert names and not names - globals().keys()


def test_all_times_equal(case, run):
    for split_by in "time", "global-time":
        message = run("data", case / "orders.csv", "--split-by", split_by, status=2)
        assert re.search("All times .* are equal", message)


def test_comma_lists(case, run):
    assert counts(run("data", case / "with_ids.csv", "--layout", "lists")) == (8, 6, 26)
    for flags in [], ["--layout", "lists"]:
        assert "baskets " in run("data", case / "baskets.csv", *flags, status=2)


def test_count_first_lists(case, run):
    for flags in [], ["--layout", "lists"]:
        assert "their number of items" in run("data", case / "users.dat", *flags, status=2)


def test_first_ids_dropped(case, run, tmp_path):
    (headed := tmp_path / "tail.txt").write_text("item\n" + (case / "tail.txt").read_text())
    fit = "fit", "--data", case / "cat.csv", "--model", "popularity", "--k", 3
    for tail in case / "tail.txt", headed:
        found = run(*fit, "--split", "70/10/20", "--tail", tail, "--mask-validation")
        assert found["test"]["aplt"] == pytest.approx(0.15)


def test_float_ids_served_as_strangers(case, run, tmp_path):
    _, asked = exported(case, run, tmp_path)
    users = pd.read_csv(case / "orders.csv").CustomerID.dropna().unique()
    lists = load("model").recommend(users)
    assert lists.user.nunique() == 40
    own = load("model").recommend(["701.0"])
    assert (
        {item for user, item in asked if float(user) == 701}
        == set(own.item)
        == set(lists.item[: len(own)])
    )
    assert not {"S2", "S5"} & set(own.item)


def ndcg(case, run, lists, *flags):
    found = run("evaluate", "--data", case / "split", "--recs", case / lists, "--k", 3, *flags)
    return found["test"]["ndcg"]


def test_lists_not_in_score_order(case, run):
    assert ndcg(case, run, "lists.csv") == 1


def test_netflix_block(case, run):
    for name in "mv_0000042.txt", "combined.txt":
        assert "in blocks, as the Netflix Prize" in run("data", case / name, status=2)


def test_padded_lists(case, run):
    assert ndcg(case, run, "lists.csv") == ndcg(case, run, "rank_only.csv") == 1


def test_refit_drops_newest_users(case, run, tmp_path):
    orders, asked = exported(case, run, tmp_path, "--refit", split_by="global-time")
    run("recommend", "model", "--out", "all.tsv")
    listed = pairs("all.tsv")
    assert len({user for user, _ in listed}) == 45 and asked and asked < listed
    assert not listed & set(zip(orders.user, orders.item, strict=True))


def test_repeat_purchase_moves_to_test(case, run):
    run("data", case / "orders.csv", "--split", "leave-one-out", "--out", "split")
    orders = pd.read_csv(case / "orders.csv").sort_values("date").drop_duplicates(["user", "item"])
    assert pairs("split/test.tsv") == set(orders.groupby("user").item.last().items())
    assert {(user, "staple") for user in orders.user} < pairs("split/train.tsv")


def test_shop_header_with_digits(case, run):
    assert "'Lineitem sku', 'Tax 1 Name'" in run("data", case / "orders.csv", status=2)
    for columns in "user=2,item=6", "_,user,time,_,_,item", "user=Email,item=Lineitem sku":
        assert counts(run("data", case / "orders.csv", "--columns", columns)) == (4, 7, 16)


def test_time_column_not_recognised(case, run):
    run("data", case / "invoices.csv", "--split", "leave-one-out", "--out", "split")
    rows = pd.read_csv(case / "invoices.csv", dtype=str).sort_values("InvoiceDate")
    assert pairs("split/test.tsv") == set(rows.groupby("CustomerID").StockCode.last().items())
    assert counts(run("data", case / "invoices.csv", "--split-by", "time")) == (8, 9, 48)


def test_validation_items_in_lists(case, run):
    """A ready split masks validation items only on request."""
    assert ndcg(case, run, "lists.csv", "--mask-validation") == 1


def test_weekday_dates(case, run):
    assert (
        run("data", case / "reads.csv", "--split-by", "time", "--out", "split")["interactions"]
        == 48
    )
    first = pd.read_csv("split/train.tsv", sep="\t", header=None)[2].min()
    assert first == pd.Timestamp("2021-03-01 12:00 -0700").timestamp()


def test_zero_labels_as_positives(case, run):
    assert run("data", case / "clicks.inter")["interactions"] == 120
    fit = "fit", "--data", case / "clicks.inter", "--model", "popularity", "--k", 5
    as_ratings = run(*fit, "--columns", "rating=label", "--min-rating", 1)
    assert run(*fit)["test"]["ndcg"] == as_ratings["test"]["ndcg"]
