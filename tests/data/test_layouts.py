import json

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import read
from tuner.api import inputs
from tuner.data import DataOptions, describe, load
from tuner.errors import InputError

STARS = pd.DataFrame(np.random.default_rng(0).integers(6, size=(12, 9))).add_prefix("film")
LISTS = {("1", "red tea"), ("1", "figs, dried"), ("2", "rice"), ("3", "rice"), ("3", "oats")}


@pytest.mark.parametrize(
    "content",
    [
        '1,red tea,"figs, dried"\n2,rice\n3, rice ,oats\n',
        "1;red tea;figs, dried;\r\n2;rice;;\r\n;;;\r\n3;rice;oats;\r\n;lost;;\r\n",
        "1\tred tea\tfigs, dried\n2\trice\n3\trice\toats\n",
    ],
)
def test_lists_may_have_any_separator(write, content):
    assert set(read(write(content), layout="lists")) == LISTS


def test_quotes_in_lists(write):
    assert set(read(write('1,12" pan,14" pan\n'), layout="lists")) == {
        ("1", '12" pan'),
        ("1", '14" pan'),
    }
    with pytest.raises(InputError, match=r"line 2: the quote"):
        read(write('1,a,b\n2,a,"two\nlines",b\n'), layout="lists")


def test_a_tab_may_follow_the_user_of_a_list(write):
    found = read(write("1\ta b\n2\tc\n"), layout="lists")
    assert set(found) == {("1", "a"), ("1", "b"), ("2", "c")}


def test_lines_that_merge_into_fewer_users_are_pointed_out(write):
    notes = describe(DataOptions(data=write("1 5 6 7\n1 8\n2 5 6\n"), layout="lists"))["notes"]
    assert "3 lines became 2 users" in "".join(notes)


@pytest.mark.parametrize(
    "content",
    [
        STARS.to_csv(),
        STARS.replace(0, None).to_csv(index_label="user_id"),
        (STARS > 3).astype(int).to_csv(header=False, index=False),
        STARS.to_csv(header=False, sep=" "),
        STARS.to_parquet(),
        "user," + ",".join(f"i{n}" for n in range(60_000)) + ("\nu1" + ",0,1" * 30_000) * 2,
    ],
    ids=["header", "gaps", "bare", "spaces", "parquet", "wide"],
)
def test_a_matrix_is_named(write, content):
    with pytest.raises(InputError, match="matrix of users by items"):
        read(write(content))


def test_ratings_in_the_place_of_items_are_refused(write):
    path = write("".join(f"{5000 + n},{1 + n % 5},2004-03-01\n" for n in range(12)))
    with pytest.raises(InputError, match=r"only 1, 2, 3, 4, 5.*--columns user,item"):
        read(path)
    assert len(read(path, columns="user,item")) == 12


@pytest.mark.parametrize("time", ["2024-01-1{}", "1{}/01/2024 10:00", "170000000{}000"])
def test_an_ignored_column_of_times_is_named(write, time):
    rows = "".join(f"u{n % 2},i{n},{4_000_000_000 - n},{time.format(n)}\n" for n in range(10))
    path = write("user,item,phone,when\n" + rows)
    for options in {"split": "leave-one-out"}, {"split_by": "time"}:
        with pytest.raises(InputError, match="--columns 'time=when'"):
            load(DataOptions(data=path, **options))
        with pytest.raises(InputError, match="--columns 'time=when'"):
            inputs.frames_of({"data": pd.read_csv(path), **options})
    for columns, named in (None, True), ("time=", False):
        notes = load(DataOptions(data=path, split="60/20/20", columns=columns)).notes
        assert ("time=when" in "".join(notes)) == named


def test_long_fields_and_lines_are_read(write):
    assert len(read(write(f'user,item,text\n1,a,"{"a, b" * 60_000}"\n2,b,c\n'))) == 2
    assert len(read(write(f"1 2 3 4 5 6\n2 {'x' * 900_000} {'y' * 1_800_000}\n3 4\n"))) == 8


def test_a_json_key_may_first_appear_late(write):
    records = [{"user": 1, "item": 1}] * 45_000 + [{"user": 1, "item": 2, "rating": 4}]
    assert read(write("\n".join(map(json.dumps, records))))["1", "2"] == 4
