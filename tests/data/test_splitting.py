import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.helpers import assert_same, entries, random_rows, read
from tuner.data import DataOptions, load, write_split
from tuner.errors import InputError

PARTS = ("train", "val", "test")


def split_of(path, **options):
    return load(DataOptions(data=path, **options)).split


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_nothing(write, seed):
    rows = random_rows(seed)
    one = split_of(write("".join(rows)))
    random.Random(seed).shuffle(rows)
    other = split_of(write("".join(rows)))
    assert_same(one, other)
    assert one.fingerprint == other.fingerprint


def test_parts_share_out_the_pairs_in_the_promised_form(write):
    path = write("".join(random_rows(0, items=300)))
    split = split_of(path)
    assert sum(getattr(split, part).nnz for part in PARTS) == len(read(path))
    assert entries(split, "train") | entries(split, "val") | entries(split, "test") == read(path)
    assert split.users.tolist() == sorted(split.users)
    assert split.train.shape[1] == len(set(split.train.indices)) < len(split.items)
    assert split.val.shape == split.test.shape == (len(split.users), len(split.items))
    for matrix in (split.train, split.val, split.test):
        assert matrix.has_canonical_format
        assert matrix.dtype == np.float32
        assert matrix.indices.dtype == matrix.indptr.dtype == np.int32
    assert split_of(path, seed=1).fingerprint != split.fingerprint


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_users_with_few_items_give_their_fair_share(write, size):
    rows = [f"u{user},i{item}\n" for user in range(4000) for item in range(size)]
    split = split_of(write("".join(rows + [f"v,i{item}\n" for item in range(10)])))
    assert np.diff(split.train.indptr).min() >= 1
    for part, share in zip(PARTS, (0.8, 0.1, 0.1) if size > 1 else (1, 0, 0), strict=True):
        held = np.asarray(getattr(split, part)[:4000].sum(axis=0)).ravel() / 4000
        assert held[held > 0] == pytest.approx(share, abs=0.03)
        assert held.sum() / size == pytest.approx(share, abs=0.015)


def test_without_validation_train_takes_its_share(write):
    path = write("".join(random_rows(0)))
    usual, whole = split_of(path), split_of(path, validation=False)
    assert whole.val.nnz == 0
    assert entries(whole, "train") == entries(usual, "train") | entries(usual, "val")
    assert entries(whole, "test") == entries(usual, "test")


@pytest.mark.parametrize("shares", ["70/10", "70/10/30", "0/50/50", "90/10/0", "x", "nan/1/1"])
def test_bad_shares(shares):
    with pytest.raises(ValueError, match="add up to 100"):
        DataOptions(split=shares)


@pytest.mark.parametrize("with_val", [False, True])
def test_the_test_file_changes_nothing_else(write, with_val):
    folder = write("".join(random_rows(0, items=200)), "train.tsv").parent
    if with_val:
        write("".join(random_rows(1, items=250)), "val.tsv")
    write("".join(random_rows(2, items=250)), "test.tsv")
    one = split_of(folder)
    write("".join(random_rows(3, users=40, items=500) + random_rows(0, items=200)), "test.tsv")
    other = split_of(folder)
    assert_same(one, other, ("train", "val"))
    assert one.fingerprint != other.fingerprint


def test_catalogue_order_depends_only_on_the_seed_and_the_ids(write):
    def catalogue(rows, seed):
        write("".join(random_rows(rows, items=20)), "train.tsv")
        folder = write("u1\tnew\t1\n", "test.tsv").parent
        return split_of(folder, seed=seed, validation=False).items[:20].tolist()

    assert catalogue(0, seed=0) == catalogue(1, seed=0) != catalogue(0, seed=1)
    assert catalogue(0, seed=0) != sorted(catalogue(0, seed=0))


def test_held_out_rules(write):
    write("1,10\n1,11\n2,10\n2,12\n", "train.csv")
    write("1,12\n1,10\n", "val.csv")
    folder = write("1,10\n1,12\n1,99\n2,11\n3,10\n3,98\n", "test.csv").parent
    loaded = load(DataOptions(data=folder))
    assert set(entries(loaded.split, "val")) == {("1", "12")}
    assert set(entries(loaded.split, "test")) == {("1", "99"), ("2", "11")}
    assert loaded.split.items[3:].tolist() == ["99"]
    notes = "\n".join(loaded.notes)
    assert "2 test pairs of 1 users unseen in train" in notes
    assert "2 test pairs that are also in train or validation" in notes
    assert "1 validation pairs that are also in train" in notes
    assert "50.0% of test pairs" in notes


def test_validation_from_a_train_file_is_as_large_as_the_usual_test_file(write):
    lines = (" ".join(map(str, range(user, user + 13 + 12 * user))) for user in range(4))
    write("\n".join(lines), "train.txt")
    folder = write("0 20 21\n1 30 31\n", "test.txt").parent
    split, whole = split_of(folder), split_of(folder, validation=False)
    assert np.diff(split.val.indptr).tolist() == [3, 6, 9, 12]
    assert np.diff(split_of(folder, split="75/25").val.indptr).tolist() == [4, 8, 12, 16]
    assert entries(whole, "train") == entries(split, "train") | entries(split, "val")
    assert (whole.val.nnz, whole.test.nnz, whole.has_ratings) == (0, 4, False)


@pytest.mark.parametrize(
    ("names", "data"),
    [
        (("x.train.inter", "x.test.inter", "x.valid.inter", "x.item"), ""),
        (("train.tsv", "test.tsv", "val.tsv", "quantiles.tsv"), ""),
        (("u1.base", "u1.test", "u2.base", "u2.test"), "u1"),
    ],
)
def test_folder_layouts(write, tmp_path, names, data):
    paths = [write("".join(random_rows(n)), name) for n, name in enumerate(names)]
    split = split_of(tmp_path / data, validation=False)
    assert entries(split, "train") == read(paths[0])
    assert set(entries(split, "test")) == set(read(paths[1])) - set(read(paths[0]))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.tsv": "1,2"}, "no ready split"),
        (dict.fromkeys(["u1.base", "u1.test", "u.data"], "1,2"), "prefix"),
        (dict.fromkeys(["train.csv", "train.tsv", "test.csv"], "1,2"), "several train files"),
        ({"train.csv": "1,2,5", "test.csv": "1,3"}, "test file has none"),
        ({"train.csv": "1,2", "test.csv": "7,3"}, "no test pairs"),
    ],
)
def test_bad_folders(write, tmp_path, files, message):
    for name, content in files.items():
        write(content, name)
    with pytest.raises(InputError, match=message):
        split_of(tmp_path)


IDS = st.text("ab0#,;:|'\"<=é \t", min_size=1, max_size=4).filter(lambda x: x == x.strip())


@settings(max_examples=15)
@given(st.lists(IDS, min_size=10, max_size=10, unique=True), st.booleans())
def test_a_written_split_reads_back(tmp_path_factory, ids, rated):
    folder = tmp_path_factory.mktemp("split")
    quoted = ['"' + text.replace('"', '""') + '"' for text in ids]
    rows = [f"{u},{i},{n / 3}\n" for u in quoted[:3] for n, i in enumerate(quoted)]
    (folder / "all.csv").write_text("user,item,rating\n" + "".join(rows), "utf-8")
    split = split_of(folder / "all.csv", columns=None if rated else "rating=")
    assert set(split.items) == set(ids)
    write_split(split, folder / "out")
    again = split_of(folder / "out")
    assert_same(split, again)
    assert split.fingerprint == again.fingerprint


def test_write_split_overwrites_nothing(write):
    path = write("mine", "test.tsv")
    with pytest.raises(InputError, match="already exists"):
        write_split(split_of("demo:500"), path.parent)
    assert [file.read_text() for file in path.parent.iterdir()] == ["mine"]
