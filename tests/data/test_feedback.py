import numpy as np
import pytest

from tests.data.helpers import entries, read
from tuner.data import DataOptions, load, write_split
from tuner.data.loading import describe_and_load
from tuner.errors import InputError
from tuner.evaluation.task import Task


def table(name, *values):
    return f"user,item,{name}\n" + "".join(f"u1,i{n},{each}\n" for n, each in enumerate(values))


@pytest.mark.parametrize(
    ("content", "options", "kept"),
    [
        (table("label:float", 1, 0, "1.0", 0), {}, [0, 2]),
        (table("Is Click", "TRUE", "false", "yes", "No"), {}, [0, 2]),
        (table("label", 1, -1), {}, [0]),
        (table("label", 1, 0), {"columns": "label="}, [0, 1]),
        (table("bought", 1, 0), {"columns": "label=bought"}, [0]),
        (table("label", 1, 0), {"columns": "rating=label", "min_rating": 0}, [0, 1]),
        (table("label", "Motown", 0), {}, [0, 1]),
        (table("rating", 1, 0, -1), {}, [0]),
        (table("rating", 5, 0, -1, 1), {}, [0, 1, 3]),
        (table("rating", 5, 0, -1), {"min_rating": -1}, [0, 1, 2]),
        (table("rating", "", 4, "NA", ""), {}, [0, 1, 2, 3]),
        (table("rating", "", 4, "NA", 2), {"min_rating": 3}, [1]),
        (table("rating", "NA", "NA"), {}, [0, 1]),
    ],
)
def test_only_positive_rows_count_for_ranking(write, content, options, kept):
    path = write(content)
    pairs = read(path, **options)
    least = options.get("min_rating", -np.inf)
    found = [item for (_, item), rating in pairs.items() if not (rating or 0) < least]
    assert found == [f"i{n}" for n in kept]


def test_a_click_counts_whenever_the_item_was_also_passed_over(write):
    rows = "user,item,rating,time\nu,a,0,1\nu,a,1,2\nu,a,0,3\nu,b,1,1\nu,b,-1,2\nu,c,1,5\n"
    assert read(write(rows)) == {("u", "a"): 1, ("u", "c"): 1}
    assert read(write(rows), split_by="time") == {("u", item): 1 for item in "abc"}


def test_a_rating_is_not_hidden_by_a_later_row_without_one(write):
    assert read(write("user,item,rating,time\nu,a,4,1\nu,a,,2\n")) == {("u", "a"): 4}


def test_one_odd_label_does_not_make_the_zeros_count(write):
    assert len(read(write(table("click", 2, *[0, 1] * 5)))) == 6
    with pytest.raises(InputError, match=r"line 2: the label '\?'"):
        read(write(table("click", "?", *[0, 1] * 5)))


def test_nothing_but_dislikes_is_refused(write):
    with pytest.raises(InputError, match="--min-rating"):
        read(write(table("rating", -2, -3)))


@pytest.fixture
def orders(write):
    """200 orders: 20 rated 2 or 4, and 10 dislikes."""
    ratings = [
        [2, 4][n // 10 % 2] if n % 10 == 0 else -1 if n % 20 == 1 else "" for n in range(200)
    ]
    rows = (f"u{n // 40},i{n % 53},{each}\n" for n, each in enumerate(ratings))
    return DataOptions(data=write("user,item,rating\n" + "".join(rows)), split="40/20/40")


def values(split):
    return np.concatenate([each.data for each in (split.train, split.val, split.test)])


def test_ranking_keeps_unrated_rows_and_predicting_ratings_keeps_dislikes(orders):
    ranked, rated = load(orders).split, load(orders, for_ratings=True).split
    assert len(values(ranked)) == 190 and ((values(ranked) >= 2) & (values(ranked) <= 4)).all()
    assert sorted(values(rated)) == [-1] * 10 + [2] * 10 + [4] * 10
    hits = Task(rated, ("rmse", "ndcg")).relevant("test")
    assert 0 < hits.nnz == (rated.test.data > 0).sum() < rated.test.nnz


def test_a_written_split_invents_no_rating(orders, tmp_path):
    write_split(describe_and_load(orders)[1].split, tmp_path / "split")
    again = DataOptions(data=tmp_path / "split")
    assert set(values(load(again, for_ratings=True).split)) == {2, 4}
    assert entries(load(again).split, "test") == entries(load(orders).split, "test")


def test_dev_is_validation_and_other_files_are_named(write, tmp_path):
    for name, item in ("train.tsv", 1), ("dev.tsv", 2), ("test.tsv", 3), ("held.tsv", 4):
        write(f"701.0\ti{item}\n" if item == 1 else f"701\ti{item}\n", name)
    loaded = load(DataOptions(data=tmp_path))
    assert list(entries(loaded.split, "val")) == [("701.0", "i2")]
    assert "  Not read: held.tsv" in loaded.notes
    write("701\ti5\n", "val.tsv")
    assert "  Not read: dev.tsv, held.tsv" in load(DataOptions(data=tmp_path)).notes
