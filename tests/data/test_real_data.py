import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import entries
from tuner.data import DataOptions, describe, load, read_groups, read_recs, read_tail


@pytest.mark.parametrize(
    ("path", "columns", "counts"),
    [
        ("amazon-men", None, (3909, 27656, 51519)),
        ("amazon-boys-girls", None, (3042, 18439, 42096)),
        ("ml-100k/u.data", None, (943, 1682, 100000)),
        ("ml-100k/u1", None, (943, 1682, 100000)),
        ("ml-100k-recbole/ml-100k.inter", None, (943, 1682, 100000)),
        ("gowalla", None, (29858, 40981, 1027370)),
        ("amazon-book-test-part/test.txt", None, (52639, 82629, 603378)),
        ("lastfm-hetrec/user_artists.dat", None, (1892, 17632, 92834)),
        ("amazon-2018-sample/Magazine_Subscriptions.csv", "item,user,rating,time", (535, 22, 546)),
        ("book-crossing-resaved/BX-Book-Ratings.csv", None, (727, 8520, 9000)),
        ("online-retail/retail.csv.gz", None, (4339, 3665, 266802)),
        ("steam-sample/steam-200k.csv", None, (3, 16, 16)),
    ],
)
def test_known_counts(shared, path, columns, counts):
    found = describe(DataOptions(data=shared / "data" / path, columns=columns))
    assert (found["users"], found["items"], found["interactions"]) == counts
    assert "Warning" not in "".join(found["notes"])


def test_what_is_dropped(shared):
    found = describe(DataOptions(data=shared / "data/book-crossing-resaved/BX-Book-Ratings.csv"))
    assert found["dropped"] == {"blank": 899_726, "incomplete": 5}


def test_the_audits_files(shared):
    data, golden = shared / "data/amazon-men", shared / "golden/amazon-men"
    loaded = load(DataOptions(data=data))
    split = loaded.split
    assert (split.train.nnz, split.val.nnz, split.test.nnz) == (30373, 9434, 11712)
    assert split.train.shape == (3909, 18477)
    assert "47.4% of test pairs" in "\n".join(loaded.notes)
    groups = read_groups(data / "quantiles.tsv", split)
    assert np.bincount(groups).tolist() == [1009, 1218, 713, 969]
    assert read_tail(golden / "long_tail.txt", split).sum() == 6074
    assert (read_recs(golden / "gfcf_top20.tsv.gz", split, 20)[0] >= 0).all()


def test_no_test_pair_of_online_retail_was_bought_before_its_cut(shared):
    path = shared / "data/online-retail/retail.csv.gz"
    loaded = load(DataOptions(data=path, split_by="global-time", where="Quantity>0"))
    rows = pd.read_csv(path, dtype=str).dropna(subset="CustomerID")
    rows = rows[rows.Quantity.astype(int) > 0]
    bought = rows.groupby(["CustomerID", "StockCode"]).InvoiceDate.min()
    train, val, test = (bought[list(entries(loaded.split, p))] for p in ("train", "val", "test"))
    assert train.max() < val.min() and val.max() < test.min()
    assert len(train) == (bought <= train.max()).sum()
    whole = loaded.whole(seed=0)
    assert set(entries(whole, "train")) == set(bought.index) and len(whole.users) == 4339
    assert whole.weights.sum() == len(rows)
