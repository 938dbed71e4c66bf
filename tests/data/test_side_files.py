import numpy as np
import pytest

from tuner.data import DataOptions, load, read_groups, read_recs, read_tail, write_recs
from tuner.data.side_files import read_users
from tuner.errors import InputError


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    (folder / "train.tsv").write_text("user\titem\n1\t007\n1\t7\n2\tx, y\n3\t=z\n")
    (folder / "test.tsv").write_text("1\tnew\n")
    return load(DataOptions(data=folder, validation=False)).split


@pytest.mark.parametrize(
    "content",
    [
        "1\t10\n3\t9\n8\t0\n",
        "1\t10.0\t\n3\t9\t\n2\tNA\t\n",
        "Segments\nGroup;User ID\nnew;1\nNEW;8\nLoyal;3\n",
        "user,plan\n1,pro\n3,free\n3,free\n",
    ],
)
def test_groups(write, split, content):
    assert read_groups(write(content), split).tolist() == [1, -1, 0]


def test_group_labels_ignore_case_and_are_reported(write, split):
    notes, names = [], []
    assert read_groups(write("1,new\n2,New\n3,old\n"), split, notes, names).tolist() == [0, 0, 1]
    assert "2 groups: New (2), old (1)" in notes[0]
    assert names == ["New", "old"]


@pytest.mark.parametrize("content", ["x, y\n007\nnew\n", 'item_id\r\n007\r\n\r\n"x, y"\r\n007'])
def test_tail(write, split, content):
    assert set(split.items[:4][read_tail(write(content), split) == 1]) == {"007", "x, y"}


def test_lists_keep_row_order_and_unknown_items_keep_their_rank(write, split):
    path = write("2,7,0.1\n1,new,9\n2,007,0.5\n9,7,1\n1,=z,-2\n2,=z,3\n2,other,0\n")
    notes = []
    items, scores = read_recs(path, split, 3, notes, order="rows")
    names = np.where(items >= 0, split.items[items], "")
    assert names.tolist() == [["", "=z", ""], ["7", "007", "=z"], ["", "", ""]]
    assert scores.tolist() == [[9, -2, 0], [0.1, 0.5, 3], [0, 0, 0]]
    for note in ("1 users, such as '9'", "2 items", "1 users have no list", "shorter than 3"):
        assert note in "\n".join(notes)


@pytest.mark.parametrize("name", ["recs.tsv", "recs.csv", "new/recs.tsv.gz"])
def test_written_lists_read_back(tmp_path, split, name):
    items = np.array([[3, 1, 0], [2, -1, -1], [-1, -1, -1]])
    scores = np.random.default_rng(0).normal(size=items.shape) * (items >= 0)
    write_recs(tmp_path / name, split, items, scores)
    np.testing.assert_array_equal(
        read_recs(tmp_path / name, split, 3, order="rows"), (items, scores)
    )


@pytest.mark.parametrize(("name", "cell"), [("recs.csv", ", =z,"), ("recs.tsv", "\t=z\t")])
def test_a_formula_is_text_in_a_csv_file(tmp_path, split, name, cell):
    items = np.tile(np.arange(4), (3, 1))
    write_recs(tmp_path / name, split, items, np.ones(items.shape))
    assert (tmp_path / name).read_text().count(cell) == 3


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_groups, "1,a\n2,a\n1,b\n", "line 3: .*another group"),
        (read_groups, "7,a\n", "No user .* is in the train data"),
        (read_tail, "0007\n", "No item .* compared as text"),
        (read_recs, "1,7,2\n2,7,2\n1,7,1\n", "line 3: .*already in this user's list"),
        (read_recs, "1,7,2\n2,7,nan\n", "line 2: the score 'nan'"),
        (read_recs, "1,7,2\n2,,1\n", "line 2: the item is missing"),
        (read_recs, "1,7,1\n1,007,2\n", "line 2: the score '2' is higher .* --order score"),
    ],
)
def test_bad_files(write, split, reader, content, message):
    with pytest.raises(InputError, match=message):
        reader(write(content), split, *([2] if reader is read_recs else []))


def test_missing_file(tmp_path, split):
    with pytest.raises(InputError, match="No such file"):
        read_tail(tmp_path / "absent", split)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("u3\nu4\nMember\nu5\n", "u3 u4 Member u5"),
        ("Ann\nBo\nClient\n", "Ann Bo Client"),
        ("Member\nu3\n", "Member u3"),
        ("#hash\nu3\n", "#hash u3"),
        ("Customer\nu3\n", "u3"),
        ("# to serve\n\nu3\n", "u3"),
        ("Our best buyers\n\nCustomer\nu3\n", "u3"),
        ("Buyers\nuser_id\nu3\n", "u3"),
        ("u3\nuser\n", "u3 user"),
    ],
)
def test_a_column_of_ids_loses_none(write, content, expected):
    assert list(read_users(write(content), np.array(["u3", "Member"], object))) == expected.split()


def test_a_tail_keeps_the_ids_above_one_that_could_be_a_header(write, tmp_path):
    write("user\titem\n1\tAtlas\n1\tDesk\n2\tGame\n2\tVase\n3\t7.0\n", "train.tsv")
    write("1\tGame\n", "test.tsv")
    split = load(DataOptions(data=tmp_path, validation=False)).split
    tail = read_tail(write("Atlas\nDesk\nGame\n7\n"), split)
    assert set(split.items[tail == 1]) == {"Atlas", "Desk", "Game", "7.0"}
