import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tuner_metrics.population import tail_membership, user_groups

counts = st.lists(st.integers(1, 9), min_size=1, max_size=30).map(np.array)


def with_row_counts(sizes):
    return csr_array((np.arange(max(sizes)) < np.array(sizes)[:, None]).astype(np.float32))


def test_items_tied_at_the_cut_share_their_membership():
    # 80% of ten pairs takes the first two items and one of the three seen once.
    train = with_row_counts([1, 4, 1, 3, 1]).T.tocsr()
    assert tail_membership(train) == pytest.approx([2 / 3, 0, 2 / 3, 0, 2 / 3])


@given(counts)
def test_the_head_is_the_least_that_covers_four_fifths(degrees):
    head = 1 - tail_membership(with_row_counts(degrees).T.tocsr())
    covered = round(head @ degrees)
    assert 5 * covered >= 4 * degrees.sum() > 5 * (covered - degrees[head > 0].min())
    assert (head[:, None] >= head)[degrees[:, None] >= degrees].all()


@given(counts)
def test_groups_match_pandas_wherever_it_finds_two(sizes):
    groups = user_groups(with_row_counts(sizes), "default")
    assert (groups[:, None] >= groups)[sizes[:, None] >= sizes].all()
    quartiles = pd.qcut(sizes, 4, labels=False, duplicates="drop")
    labels, expected = np.unique(quartiles, return_inverse=True)
    assert len(labels) < 2 or groups.tolist() == expected.tolist()


def test_a_dominant_least_count_still_leaves_two_groups():
    assert user_groups(with_row_counts([2] * 9 + [5]), "default").tolist() == [0] * 9 + [1]


def test_audit_groups_follow_rating_sums():
    train = csr_array(np.array([[5.0], [1.0], [3.0], [2.0]]))
    assert user_groups(train, "audit").tolist() == [3, 0, 2, 1]
    assert user_groups(train, "default").tolist() == [0, 0, 0, 0]
