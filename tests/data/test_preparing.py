import random
from collections import Counter

import numpy as np
import pytest

from tests.data.helpers import entries, random_rows, read
from tuner.data import DataOptions, describe, load
from tuner.errors import InputError

PARTS = ("train", "val", "test")
START = 1_700_000_000


def split_of(path, **options):
    return load(DataOptions(data=path, **options)).split


def everything(split):
    return {pair: value for part in PARTS for pair, value in entries(split, part).items()}


@pytest.fixture
def timed(write):
    """A file in which no two times are equal, and each pair's first time."""
    rng = np.random.default_rng(0)
    pairs = [(f"u{u}", f"i{i}") for u, i in rng.integers([20, 40], size=(400, 2))]
    rows = [f"{u},{i},{START + t}\n" for t, (u, i) in enumerate(pairs)]
    return write("".join(rng.permutation(rows))), {pair: pairs.index(pair) for pair in pairs}


def test_released_fingerprints_stay(write):
    path = write("".join(random_rows(0)))
    splits = (
        split_of(path, split="70/10/20", rules=1),
        split_of(path, split="80/20", seed=3, rules=1),
    )
    assert [each.fingerprint for each in splits] == ["2e3024fa0b30609b", "0431c02966c53302"]


@pytest.mark.parametrize("seed", range(4))
def test_filters_match_a_plain_loop(write, seed):
    path = write("".join(random_rows(seed, count=560, users=50, items=60)))
    kept = {pair: rating for pair, rating in read(path).items() if round(rating, 3) >= 0.7}
    for _ in range(len(kept)):
        users, items = (Counter(pair[side] for pair in kept) for side in (0, 1))
        kept = {(u, i): r for (u, i), r in kept.items() if users[u] >= 6 and items[i] >= 5}
    split = split_of(path, min_rating=0.7, k_core=5, user_core=6)
    assert everything(split) == kept
    assert set(split.users) == set(users)
    assert describe(DataOptions(data=path, k_core=5))["interactions"] == len(read(path))


def test_the_core_of_a_ready_split_ignores_test(write):
    write("1,10,5\n1,11,5\n2,10,5\n2,11,5\n2,12,5\n3,12,1\n", "train.csv")
    folder = write("1,12,5\n3,10,5\n3,11,5\n1,13,2\n", "test.csv").parent
    split = split_of(folder, k_core=2, min_rating=3, validation=False)
    assert set(entries(split, "train")) == {(u, i) for u in "12" for i in ("10", "11")}
    assert set(entries(split, "test")) == {("1", "12")}


@pytest.mark.parametrize(
    "options",
    [
        {"split_by": "time"},
        {"split_by": "time", "split": "80/20"},
        {"split": "leave-one-out"},
        {"split_by": "global-time"},
        {"split_by": "global-time", "split": "80/20"},
    ],
)
def test_held_out_pairs_come_later(timed, options):
    path, times = timed
    split = split_of(path, **options)
    assert everything(split).keys() == times.keys()
    by_part = sorted(
        (times[pair], pair[0], place)
        for place, part in enumerate(PARTS)
        for pair in entries(split, part)
    )
    for user in [None] if options.get("split_by") == "global-time" else split.users:
        places = [place for _, who, place in by_part if user in (None, who)]
        assert places == sorted(places)
    if "split" not in options:
        shares = [getattr(split, part).nnz / len(times) for part in PARTS]
        assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.02)


@pytest.mark.parametrize("split_by", [None, "random"])
def test_leave_one_out_keeps_an_item_in_train(write, split_by):
    path = write("".join(f"u{u},i{i},{START + i}\n" for u in range(5) for i in range(u + 1)))
    split = split_of(path, split="leave-one-out", split_by=split_by)
    counts = [np.diff(getattr(split, part).indptr).tolist() for part in PARTS]
    assert counts == [[1, 1, 1, 2, 3], [0, 0, 1, 1, 1], [0, 1, 1, 1, 1]]
    whole = split_of(path, split="leave-one-out", split_by=split_by, validation=False)
    assert (entries(whole, "test"), whole.val.nnz) == (entries(split, "test"), 0)


def test_one_moment_keeps_ties_together_and_drops_late_users(write):
    rows = [f"u{u},i{day},2024-01-0{day}\n" for u in range(3) for day in range(1, 6)]
    path = write("".join(rows) + "late,i1,2024-01-05\nu0,old,\n")
    loaded = load(DataOptions(data=path, split="50/20/30", split_by="global-time"))
    items = [{item for _, item in entries(loaded.split, part)} for part in PARTS]
    assert items == [{"old", "i1", "i2", "i3"}, {"i4"}, {"i5"}]
    assert "late" not in loaded.split.users
    assert "1 users unseen in train" in "".join(loaded.notes)
    assert "count as the oldest: 1" in "".join(loaded.notes)


def test_a_list_gives_its_users_order(write):
    path = write("1 9 3 9 5 4\n2 4 5 3\n3 7 8 9 3\n")
    split = split_of(path, split="leave-one-out", split_by="time")
    assert set(entries(split, "test")) == {("1", "4"), ("2", "3"), ("3", "3")}
    assert set(entries(split, "val")) == {("1", "5"), ("2", "5"), ("3", "9")}


def test_a_ready_split_gives_its_latest_quarter(write):
    write("".join(f"u,i{i},{START - i}\n" for i in range(4)), "train.csv")
    folder = write("u,new\n", "test.csv").parent
    assert set(entries(split_of(folder, split_by="time"), "val")) == {("u", "i0")}


@pytest.mark.parametrize(
    "options",
    [
        {"split_by": "time", "k_core": 8},
        {"split_by": "global-time", "split": "34/33/33", "min_rating": 2},
        {"split": "leave-one-out"},
    ],
)
def test_row_order_changes_nothing(write, options):
    rows = random_rows(0, items=400) + random_rows(1)
    rows = [f"{row[:-2]}{n % 10}\n" for n, row in enumerate(rows)]
    one = split_of(write("".join(rows)), **options)
    random.Random(0).shuffle(rows)
    assert split_of(write("".join(rows)), **options).fingerprint == one.fingerprint


@pytest.mark.parametrize(("dates", "latest"), [("day-first", "a"), ("month-first", "c")])
def test_unclear_dates_need_the_flag(write, dates, latest):
    path = write("user,item,date\n1,a,01/03/2024\n1,b,02/02/2024\n1,c,03/01/2024\n")
    with pytest.raises(InputError, match=r"line 2: .*--dates day-first"):
        split_of(path, split="leave-one-out")
    split = split_of(path, split="leave-one-out", dates=dates)
    assert set(entries(split, "test")) == {("1", latest)}


TIMED = f"user,item,time\n1,a,{START}\n1,b,{START + 1}\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,a\n1,b\n", {"split_by": "time"}, "needs times.*--columns time="),
        ("1,a\n1,b\n", {"min_rating": 4}, "needs ratings"),
        ("1,a\n1,b\n", {"k_core": 2}, "Nothing is left"),
        ("1,a\n1,b\n", {"sheet": "May"}, "no workbook"),
        ("1 2 3 4\n2 3\n", {"split_by": "global-time"}, "--split-by time"),
        (TIMED + "1,c,soon\n", {"split_by": "time"}, "line 4: the time 'soon'"),
        (TIMED + f"1,c,{START}000\n", {"split_by": "time"}, "line 4: .*unit"),
        ("user,item,date\n1,a,2024-01-01\n1,b,45300\n", {"split_by": "time"}, "line 3: .*unit"),
        (TIMED, {"split": "leave-one-out", "split_by": "global-time"}, "one moment"),
        (TIMED, {"split": "temporal"}, "--split-by time"),
        (TIMED, {"encoding": "hex"}, "no encoding has that name"),
    ],
)
def test_bad_requests(write, content, options, message):
    with pytest.raises(ValueError, match=message):
        split_of(write(content), **options)


@pytest.mark.parametrize(
    ("time", "unit"),
    [(START, "Unix seconds"), (START * 1000, "Unix milliseconds"), ("2024-01-31", "dates")],
)
def test_the_unit_of_time_is_shown(write, time, unit):
    assert f"({unit})" in describe(DataOptions(data=write(f"1,a,{time}\n")))["notes"][1]


def test_a_repeated_purchase_stays_in_train(write):
    days = {"staple": 1, "p1": 2, "p2": 3, "p3": 4}
    rows = [f"c{n},{item},2024-01-0{day}\n" for n in range(3) for item, day in days.items()]
    rows += [f"c{n},staple,2024-02-01\n" for n in range(3)]
    split = split_of(write("user,item,date\n" + "".join(rows)), split="leave-one-out")
    held = [{item for _, item in entries(split, part)} for part in PARTS]
    assert held == [{"staple", "p1"}, {"p2"}, {"p3"}]


@pytest.mark.parametrize("split_by", ["time", "global-time"])
@pytest.mark.parametrize("least", [None, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_later_events_of_a_pair_change_nothing(write, split_by, least, seed):
    rng = np.random.default_rng(seed)
    pairs = {(f"u{u}", f"i{i}") for u, i in rng.integers([20, 40], size=(300, 2))}

    def events(pairs, start):
        return "".join(
            f"{u},{i},{rng.integers(1, 6)},{start + rng.integers(999)}\n" for u, i in pairs
        )

    first, later = events(sorted(pairs), START), events(sorted(pairs)[::2], START + 1000)
    one, other = (
        split_of(write(rows), split_by=split_by, min_rating=least)
        for rows in (first, later + first)
    )
    assert one.fingerprint == other.fingerprint
