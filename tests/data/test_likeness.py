import numpy as np
import pytest

from tests.data.helpers import entries
from tuner.data import DataOptions, load, write_split
from tuner.data.likeness import differences

PARTS = ("train", "val", "test")


def split_of(data="demo:20000", **options):
    return load(DataOptions(data=data, **options)).split


@pytest.fixture
def ready(tmp_path):
    write_split(split_of(split="70/10/20"), tmp_path)
    return tmp_path


@pytest.mark.parametrize("shares", ["80/10/10", "80/20", "leave-one-out"])
def test_parts_that_tuner_makes_are_alike_and_have_equal_masks(shares):
    split = split_of(split=shares)
    assert not differences(split, True) and len(split.masks("test")) == 1
    assert split.val.nnz == pytest.approx(split.test.nnz, rel=0.03)


def test_validation_is_masked_where_a_user_is_known_to_have_it(ready, write):
    assert not split_of(ready).mask_validation
    assert split_of(ready, mask_validation=True).mask_validation
    (ready / "val.tsv").unlink()
    assert split_of(ready).mask_validation
    assert not split_of(ready, mask_validation=False).mask_validation
    log = write("".join(f"u{n % 3},i{n},{1_700_000_000 + n}\n" for n in range(60)), "log/a.csv")
    assert split_of(log, split_by="time").mask_validation and not split_of(log).mask_validation


def test_unlike_parts_are_named_and_splitting_afresh_mends_them(ready):
    given, afresh = split_of(ready), split_of(ready, resplit=True)
    assert differences(given, False) == ["test has 2 times as many pairs"]
    assert not differences(afresh, True)
    one, other = ({k: v for p in PARTS for k, v in entries(s, p).items()} for s in (given, afresh))
    assert one == other


def test_a_test_file_of_more_popular_items_is_named(shared):
    (found,) = differences(split_of(shared / "data/gowalla"), False)
    assert found.startswith("test items have")


def test_the_split_seed_decides_the_split_alone():
    one, same, other = split_of(seed=1), split_of(seed=2, split_seed=1), split_of(seed=2)
    assert one.fingerprint == same.fingerprint != other.fingerprint
    assert np.array_equal(one.items, same.items)
