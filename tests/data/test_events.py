import numpy as np
import pytest

from tests.data.helpers import entries
from tuner.data import DataOptions, load

START = 1_700_000_000


def log(seed, count=500, start=0, span=1000):
    """Events as user, item, time and amount. Some users and items only appear late."""
    rng = np.random.default_rng(seed)
    times = start + rng.integers(span, size=count)
    users, items = rng.integers(8 + times // 100), rng.integers(20 + times // 40)
    amounts = rng.integers(1, 6, size=count)
    rows = zip(users, items, times.tolist(), amounts.tolist(), strict=True)
    return [(f"u{user}", f"i{item}", START + time, amount) for user, item, time, amount in rows]


def as_csv(events):
    return "user,item,time,amount\n" + "".join(",".join(map(str, row)) + "\n" for row in events)


def facts(split):
    """The first time and the weight of each pair in train."""
    weights = np.ones(split.train.nnz) if split.weights is None else split.weights
    values = zip(split.times.tolist(), weights.tolist(), strict=True)
    return dict(zip(entries(split, "train"), values, strict=True))


def summed(events):
    found = {}
    for user, item, time, _ in sorted(events, key=lambda row: row[2]):
        first, weight = found.get((user, item), (time, 0))
        found[user, item] = first, weight + 1
    return found


@pytest.mark.parametrize("split", ["70/15/15", "80/20"])
@pytest.mark.parametrize("split_by", ["time", "global-time"])
def test_a_pair_has_its_first_time_and_its_events_before_the_cut(write, split_by, split):
    events = [(u, i, time + n / 1024, x) for n, (u, i, time, x) in enumerate(log(0))]
    loaded = load(DataOptions(data=write(as_csv(events)), split_by=split_by, split=split))
    everything, refit = summed(events), loaded.through_validation(seed=0)
    assert facts(loaded.whole(seed=0)) == everything
    for each in loaded.split, refit:
        held = [(u, time) for (u, i), (time, _) in everything.items() if (u, i) not in facts(each)]
        cuts = {
            user: min((t for u, t in held if u == user or split_by != "time"), default=np.inf)
            for user, _ in everything
        }
        assert facts(each) == summed(row for row in events if row[2] < cuts[row[0]])
    assert entries(refit, "test") == entries(loaded.split, "test") and not refit.val.nnz
    assert entries(loaded.split, "val").keys() < facts(refit).keys()
    assert refit.users[: len(loaded.split.users)].tolist() == loaded.split.users.tolist()
    assert set(refit.items[: refit.train.shape[1]]) == {item for _, item in facts(refit)}
