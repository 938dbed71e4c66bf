"""Other systems' lists. Each of 4 users has 3 items in train, one in validation and one in test."""

import json
from math import log2
from pathlib import Path

import pytest


@pytest.fixture
def evaluate(tuner):
    """`rows` name items by the part that holds them, or as `other0` and `other1`."""

    def item(user, name):
        offsets = {"train": 0, "val": 3, "test": 4, "other0": 5, "other1": 6}
        return 100 + (3 * user + offsets[name]) % 12 if name in offsets else name

    Path("split").mkdir()
    for part, extra in ("train", range(3)), ("val", [0]), ("test", [0]):
        lines = [f"{u}\t{item(u, part) + n}\n" for u in range(4) for n in extra]
        Path(f"split/{part}.tsv").write_text("".join(lines))

    def run(header, rows, *flags):
        lines = [
            ",".join(map(str, [user, item(user, name), *rest]))
            for user in range(4)
            for name, *rest in map(str.split, rows)
        ]
        Path("lists.csv").write_text("\n".join([header, *lines]))
        status, out, err = tuner(
            "evaluate", "--data=split", "--recs=lists.csv", "--k=3", "--json", *flags
        )
        return json.loads(out)["test"] if status == 0 else status, err

    return run


RISING = ["other1 0.3", "other0 0.6", "test 0.9"]


@pytest.mark.parametrize(
    ("header", "rows", "flags", "ndcg"),
    [
        ("user,item,score,rank", ["other1 0.3 3", "other0 0.6 2", "test 0.9 1"], [], 1),
        ("user,item,score", RISING, ["--order=score"], 1),
        ("user,item,score", RISING, ["--order=rows"], 0.5),
        (
            "user,item,score",
            ["val 1", "train 0.95", "test 0.9", "other0 0.8"],
            ["--mask-validation"],
            1,
        ),
        ("user,item,score", ["val 1", "test 0.9"], [], 1 / log2(3)),
        ("user,item,score", ["test 0.9", "-1 -3.4028235e+38", "-1 -inf"], [], 1),
        ("user_id,item_id,rank", ["other0 2", "test 1"], [], 1),
        ("user,item", ["other0", "test"], [], 1 / log2(3)),
    ],
)
def test_lists_are_scored_as_their_system_meant_them(evaluate, header, rows, flags, ndcg):
    values, _ = evaluate(header, rows, *flags)
    assert values["ndcg"] == pytest.approx(ndcg)


def test_rows_against_their_scores_need_a_choice(evaluate):
    status, err = evaluate("user,item,score", RISING)
    assert status == 2 and "line 3" in err and "--order score" in err


def test_masked_items_are_counted_and_lists_without_any_test_item_are_pointed_out(evaluate):
    values, err = evaluate("user,item,score", ["val 1", "other0 0.5"], "--mask-validation")
    assert values["ndcg"] == 0 and "4 listed items are masked" in err and "--part test" in err
