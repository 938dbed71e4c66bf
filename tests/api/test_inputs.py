"""Whatever holds the data, the search reads what it would read from a file."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.export.runs import shop
from tuner.api import inputs
from tuner.data import DataOptions, load, read_groups, read_tail
from tuner.errors import InputError


def saved(folder, **settings):
    frames = inputs.frames_of(settings)
    return settings | {name: inputs.save(each, name, folder)[0] for name, each in frames.items()}


def split_of(folder, data, **settings):
    return load(DataOptions(**saved(folder, data=data, **settings))).split


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Interactions with numbers for ids, and the fingerprint of their CSV file."""
    frame = shop().assign(
        user=lambda f: f.user.factorize()[0], item=lambda f: f.item.factorize()[0]
    )
    frame.to_csv(path := tmp_path_factory.mktemp("csv") / "shop.csv", index=False)
    return frame, load(DataOptions(data=path)).split.fingerprint


def test_frames(tmp_path, numbered):
    frame, expected = numbered
    lacking = pd.concat([frame, pd.DataFrame({"user": [np.nan], "item": [3], "rating": [1]})])
    for data, columns in [
        (frame.sample(frac=1, random_state=0), None),
        (frame.set_axis(["CustomerID", "SKU", "Stars"], axis=1), None),
        (frame.set_index(["user", "item"]), None),
        (frame.astype({"user": "category", "item": object, "rating": str}), None),
        (lacking, None),
        (frame.assign(when=pd.Timestamp("2024-01-31", tz="Asia/Tokyo")), {"time": "when"}),
        (frame.set_axis([0, 1, 2], axis=1), {"user": 0, "item": 1, "rating": 2}),
        (frame.set_axis(["a,b", "c", "d"], axis=1), "user,item,rating"),
    ]:
        assert split_of(tmp_path, data, columns=columns).fingerprint == expected


def test_ids_stay_text_and_other_columns_are_not_copied(tmp_path):
    frame = shop().assign(email=[object()] * len(shop()))
    path = saved(tmp_path, data=frame)["data"]
    assert list(pd.read_parquet(path)) == ["user", "item", "rating"]
    assert set(load(DataOptions(data=path)).split.users) == set(frame.user)
    assert saved(tmp_path, data=frame)["data"] == path != saved(tmp_path, data=frame[1:])["data"]


def test_matrices(tmp_path, numbered):
    frame, expected = numbered
    matrix = sparse.coo_array((frame.rating, (frame.user, frame.item)))
    for data in matrix, sparse.csr_matrix(matrix), matrix.tolil():
        assert split_of(tmp_path, data).fingerprint == expected
    assert not split_of(tmp_path, matrix.astype(bool)).has_ratings


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12))
def test_a_matrix_means_its_dense_form_and_is_left_alone(entries):
    rows, columns, values = np.array([*entries, (4, 4, 2)]).T.copy()
    matrix = sparse.coo_array((values, (rows, columns)))
    frame, dense = inputs.frames_of({"data": matrix})["data"], matrix.toarray()
    found = {(int(user), int(item)): rating for user, item, rating in frame.itertuples(False)}
    assert found == {pair: dense[pair] for pair in zip(*dense.nonzero(), strict=True)}
    assert matrix.nnz == len(entries) + 1


def test_graphs(tmp_path, numbered):
    from torch_geometric.data import Data, HeteroData

    frame, expected = numbered
    edges, ratings = torch.tensor(frame[["user", "item"]].values.T), torch.tensor(frame.rating)
    users = frame.user.nunique()
    typed = HeteroData()
    typed["user", "rates", "movie"].update({"edge_index": edges, "edge_label": ratings})
    typed["movie", "rev_rates", "user"].edge_index = edges.flip(0)
    typed["movie", "has", "genre"].edge_index = edges[:, :5]
    joined = edges + torch.tensor([[0], [users]])
    both = Data(edge_index=torch.cat([joined, joined.flip(0)], 1), rating=ratings.repeat(2))
    assert split_of(tmp_path, typed).fingerprint == expected
    typed["user", "views", "movie"].edge_index = edges[:, :9]
    for unclear, way_out in (typed, "edge_type="), (both, "num_users"):
        with pytest.raises(InputError, match=way_out):
            inputs.frames_of({"data": unclear})
    assert split_of(tmp_path, typed, edge_type="rates").fingerprint == expected
    both.num_users = users
    assert split_of(tmp_path, both).fingerprint == expected
    both.num_users = users - 1
    with pytest.raises(InputError, match="do not join"):
        inputs.frames_of({"data": both})


def test_groups_and_tail(tmp_path, numbered):
    frame = numbered[0]
    groups = {user: ["even", "odd"][user % 2] for user in frame.user}
    paths = saved(tmp_path, data=frame, groups=pd.Series(groups), tail=np.array([3, 4]))
    split = load(DataOptions(data=paths["data"])).split
    assert list(read_groups(paths["groups"], split)) == [int(user) % 2 for user in split.users]
    assert set(split.items[read_tail(paths["tail"], split).nonzero()]) == {"3", "4"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(3), "data is a ndarray"),
        (pd.DataFrame({"user": [], "item": []}), "0 rows"),
        (pd.DataFrame({"a": [1], "b": [2]}), "no user column in the frame"),
        (pd.DataFrame({"user": [2.0**60], "item": [1]}), "too long to be exact"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        inputs.frames_of({"data": data})
