import json

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.cli.conftest import tuner  # noqa: F401
from tests.data.helpers import assert_same, entries
from tuner.api import inputs
from tuner.data import DataOptions, load, write_split
from tuner.data.merging import read_interactions
from tuner.errors import InputError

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


def summed(events, weighted=False):
    found = {}
    for user, item, time, amount in sorted(events, key=lambda row: row[2]):
        first, weight = found.get((user, item), (time, 0))
        found[user, item] = first, weight + (amount if weighted else 1)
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


CUTS = f"{START + 600},{START + 800}"


@pytest.mark.parametrize("seed", range(6))
def test_events_after_a_cut_change_nothing_before_it(write, seed):
    options = {"split_at": CUTS, "weight": "amount", "k_core": [None, 4][seed % 2], "seed": seed}
    events, rng = log(seed), np.random.default_rng(seed)
    one = load(DataOptions(data=write(as_csv(events)), **options))
    for cut, fitted in (600, lambda x: x.split), (800, lambda x: x.through_validation(seed)):
        past = [row for row in events if row[2] < START + cut]
        future = log(100 + seed, int(rng.integers(200, 900)), cut, 1500 - cut)
        future += [(user, item, START + cut, amount) for user, item, _, amount in past[::3]]
        future += [(user, item, START + cut + 1, -amount) for user, item, _, amount in past[::4]]
        other = load(DataOptions(data=write(as_csv(rng.permutation(past + future))), **options))
        assert_same(fitted(one), fitted(other), parts=["train"])
        assert facts(fitted(one)) == facts(fitted(other))
        assert options["k_core"] or facts(fitted(one)) == summed(past, weighted=True)


def test_a_split_by_time_says_its_cuts_and_what_it_cannot_measure(write):
    events = log(0)
    notes = load(DataOptions(data=write(as_csv(events)), split_at=CUTS)).notes
    cuts = "validation starts at 2023-11-14T22:23:20, test starts at 2023-11-14T22:26:40 (UTC)"
    assert f"  Cuts: {cuts}." in notes
    users, items, *_ = zip(*(row for row in events if row[2] < START + 600), strict=True)
    tested = [row for row in events if row[2] >= START + 800]
    new = np.mean([(row[0] not in users, row[1] not in items) for row in tested], axis=0)
    said = f"Of {len(tested)} test events, {new[0]:.1%} come from users and {new[1]:.1%} are on"
    assert new.all() and said in "".join(notes)
    assert "--split-by global-time" in "".join(load(DataOptions(data=write(as_csv(events)))).notes)


@pytest.mark.parametrize(
    ("spell", "cuts"),
    [
        (lambda t: int(t.timestamp()) * 1000, "2024-01-07,2024-01-09"),
        (lambda t: int(t.timestamp()) * 1000, "1704585600000,1704758400000"),
        (lambda t: f"{t:%Y%m%d}", "20240107,20240109"),
        (lambda t: f"{t:%Y%m%d}", "2024-01-07T01:00+01:00, 2024-01-09 00:00"),
        (lambda t: f'"{t:%a, %d %b %Y} 00:00:00 GMT"', yaml.safe_load("[2024-01-07, 2024-01-09]")),
        (lambda t: f"{t:%a %b %d} 01:00:00 +0100 2024", "2024-01-07,2024-01-09"),
        (lambda t: f'"{t:%A, %B %d, %Y}"', "2024-01-07,2024-01-09"),
    ],
)
def test_times_are_unix_seconds_and_a_cut_starts_its_part(write, spell, cuts):
    days = pd.date_range("2024-01-01", periods=10)
    path = write("user,item,time\n" + "".join(f"u,i{t.day},{spell(t)}\n" for t in days))
    split = load(DataOptions(data=path, split_at=cuts)).split
    assert sorted(split.times) == [day.timestamp() for day in days[:6]]
    assert set(entries(split, "val")) == {("u", "i7"), ("u", "i8")}


@pytest.mark.parametrize(
    "options",
    [
        {"split_by": "time", "columns": "rating=amount"},
        {"split_by": "global-time", "weight": "amount"},
        {"weight": "amount"},
    ],
)
def test_a_written_split_keeps_times_and_weights(write, tmp_path, options):
    events = [(u, i, t + 0.25, x / 10) for u, i, t, x in log(1)] + [("u0", "old", "", 1)]
    loaded = load(DataOptions(data=write(as_csv(events)), **options))
    write_split(loaded.split, tmp_path / "out", loaded.held_out)
    again = load(DataOptions(data=tmp_path / "out", split_by=options.get("split_by")))
    assert_same(loaded.split, again.split)
    for name in "times", "weights", "mask_validation", "fingerprint":
        np.testing.assert_array_equal(getattr(again.split, name), getattr(loaded.split, name))
    assert "Warning" not in "".join(again.notes)
    if "split_by" in options:
        first, second = (facts(each.whole(seed=0)) for each in (loaded, again))
        assert all(first[pair] == second[pair] for pair in entries(loaded.split, "test"))


def test_joined_files_have_the_events_of_both(write, tmp_path):
    events = log(2)
    write(as_csv(events[::2]), "parts/train.csv")
    folder = write(as_csv(events[1::2]), "parts/test.csv").parent
    with pytest.raises(InputError, match="--resplit"):
        load(DataOptions(data=folder, split_at=CUTS))
    assert "times leak" in "".join(load(DataOptions(data=folder, split_by="time")).notes)
    split = load(DataOptions(data=folder, split_at=CUTS, resplit=True)).split
    assert facts(split) == summed(row for row in events if row[2] < START + 600)


SHOP = """user,item,event,Qty,price,paid,date
u,a,view,1,2.5,False,2024-01-01 10:00
u,a,purchase,2,2.5,True,2024-01-02 10:00
u,b,cart,3,10,False,2024-01-03 10:00
u,c,purchase,-1,7,True,2024-01-04 10:00
u,d,Dislike,1,,False,
u,e,view,1,0,False,2024-01-05 10:00
"""
ALL = {"a": 2, "b": 1, "e": 1}
KEPT = [
    ({}, ALL),
    ({"columns": "quantity=,event="}, ALL | {"c": 1, "d": 1}),
    ({"where": "Qty>1"}, {"a": 1, "b": 1}),
    ({"where": "event=purchase, cart"}, {"a": 1, "b": 1}),
    ({"where": "event == 'Dislike'"}, {"d": 1}),
    ({"where": ["event!=view", "price<10"]}, {"a": 1}),
    ({"where": "paid=true"}, {"a": 1}),
    ({"where": "price=10"}, {"b": 1}),
    ({"where": "item!=a"}, {"b": 1, "e": 1}),
    ({"where": "date<=2024-01-03"}, {"a": 2, "b": 1}),
    ({"where": "time>2024-01-02T09:00"}, {"a": 1, "b": 1, "e": 1}),
    ({"where": "event!=x'); drop table rows; --"}, ALL),
    ({"weight": "qty"}, {"a": 3, "b": 3, "e": 1}),
    ({"weight": "price"}, {"a": 5, "b": 10}),
    ({"weight": "event:view=0.5,cart=0,purchase=5"}, {"a": 5.5, "e": 0.5}),
    ({"weight": {"event": {"cart": 3}}, "where": "event=cart"}, {"b": 3}),
]


def weights_in(**options):
    pairs, _ = read_interactions(options["data"], DataOptions(**options))
    return dict(zip(pairs.items[pairs.item], pairs.weights.tolist(), strict=True))


@pytest.mark.parametrize(("options", "kept"), KEPT, ids=str)
def test_filters_and_weights_on_a_file_and_a_frame(write, tmp_path, options, kept):
    path = write(SHOP)
    assert weights_in(data=path, **options) == kept
    settings = {"data": pd.read_csv(path).assign(email="private"), **options}
    frame = inputs.frames_of(settings)["data"]
    assert "email" not in frame
    assert weights_in(**settings | {"data": inputs.save(frame, "data", tmp_path)[0]}) == kept


def test_a_point_that_may_mark_thousands_is_refused(write):
    with pytest.raises(InputError, match=r"line 3: .*'1\.200' may mark decimals or thousands"):
        weights_in(data=write("user;item;n\nu;a;3\nu;b;1.200\n"), weight="n")
    assert weights_in(data=write("user,item,n\nu,a,3.0\nu,b,1.125\n"), weight="n")["b"] == 1.125


def test_a_dislike_adds_no_weight(write):
    assert weights_in(data=write("user,item,rating\nu,a,5\nu,a,4\nu,a,-1\n")) == {"a": 2}


def test_flags_and_a_configuration_file_agree(tuner, write):  # noqa: F811
    path, where = write(as_csv(log(3))), ["amount>1", "item!=i3"]
    config = {"where": where, "weight": "amount", "split-at": CUTS.split(",")}
    flags = "--where", where[0], "--where", where[1], "--weight", "amount", "--split-at", CUTS
    status, output, errors = tuner("data", path, "--json", *flags)
    assert status == 0 and len(json.loads(output)["dropped"]) == 2 and "Cuts" in errors
    config = write(yaml.safe_dump(config), "log.yaml")
    assert tuner("data", path, "--json", "--config", config) == (status, output, errors)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "Qty"}, "not a comparison"),
        ({"where": "Qty>0 and price<3"}, "neither a number nor a date.*repeat the flag"),
        ({"where": "Quantum>0"}, "--where names 'Quantum'.*'Qty'"),
        ({"where": "event=purchse,cart"}, "no row .* 'purchse'. Did you mean purchase"),
        ({"where": "event>1"}, "line 2: the event 'view' is not a finite number"),
        ({"where": "price>2024-01-01"}, "no Unix times"),
        ({"where": "Qty>9"}, "No row .* 6 that fail --where 'Qty>9'"),
        ({"weight": "event:view=1,cart=2"}, "line 3: .*'purchase' no weight"),
        ({"weight": "event:view=-1"}, "0 or more"),
        ({"weight": "view=1"}, "must name a column"),
        ({"split_at": "2024-01-02"}, "two dates"),
        ({"split_at": "2024-01-04,2024-01-02"}, "later start"),
        ({"split_at": "2024-01-02,2025-01-01"}, "no test pairs.*to 2024-01-05T10:00"),
        ({"split_at": "2024-01-02,2024-01-04", "split_by": "time"}, "--split-by time cannot"),
        ({"split_at": "2024-01-02,2024-01-04", "split": "80/20"}, "--split 80/20 cannot"),
        ({"split_at": "2024-01-02,2024-01-04", "columns": "time=price"}, "numbers from 0 to 10"),
    ],
)
def test_bad_requests(write, options, message):
    with pytest.raises(ValueError, match=message):
        load(DataOptions(data=write(SHOP), **options))


def test_runs_of_the_first_release_keep_returns_and_ignore_new_names(write):
    path = write(SHOP.replace("date", "InvoiceDate"))
    pairs, reading = read_interactions(path, DataOptions(split="leave-one-out", rules=1))
    assert (len(pairs), pairs.time, list(reading.columns)) == (5, None, ["user", "item"])
