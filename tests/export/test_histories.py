"""Lists from histories, `only` and `exclude`, and similar items."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.export.runs import shop
from tuner import InputError, load
from tuner.export import online, recommender

HERE = Path(__file__).parent
TIMED = ["--split-by=time", "--weight=event:view=1,buy=4", "--where=country!=XX"]
WEIGHTING = "trend_power=1", "history_decay=0.8", "history_half_life=0.1", "weight_power=0.5"


def log(users=150):
    rng, frame = np.random.default_rng(1), shop(users)
    frame = pd.concat([frame, frame.sample(200, random_state=0)], ignore_index=True)
    times = 1_700_000_000 + rng.integers(10**7, size=len(frame))
    return frame.assign(time=times, event=rng.choice(["view", "buy"], len(frame)), country="DE")


def fitted(tuner, frame, model, *flags, settings=(), out="model"):
    frame.to_csv("data.csv", index=False)
    flags = *flags, *(f"--set={each}" for each in settings)
    status, output, errors = tuner(
        "fit", "--data=data.csv", "--model", model, "--k=10", "--out", out, "--json", *flags
    )
    assert status == 0 and not json.loads(output)["warnings"], errors
    return load(out)


def train_of(model):
    users, items = model.split.train.tocoo().coords
    return pd.DataFrame({"user": model.users[users], "item": model.items[items]})


def assert_same(found, expected):
    """Items may differ only where their scores are equal within rounding."""
    np.testing.assert_allclose(found[1], expected[1], rtol=2e-3, atol=2e-5)
    assert (found[0] == expected[0]).mean() > 0.98


@pytest.mark.parametrize(
    ("name", "users", "settings"),
    [
        ("ease", 150, ["prune=0.2"]),
        ("ease", 60, ["prune=0.2"]),  # on the user side
        ("rp3beta", 150, ["neighbours=20"]),
        ("itemknn", 150, ["neighbours=20"]),
        ("userknn", 150, ["neighbours=9", "similarity=jaccard"]),
        ("userknn", 150, ["neighbours=9", "reverse=true"]),
        ("gfcf", 150, ["rank=8"]),
        ("popularity", 150, []),
    ],
)
def test_a_known_history_under_a_new_id_gives_the_same_list(tuner, name, users, settings):
    model = fitted(tuner, shop(users), name, "--strength=0.5", settings=settings)
    history = train_of(model).sample(frac=1, random_state=0)
    history["user"] = "new " + history.user
    new = model.lists("new " + model.users, history=history)
    assert_same(new, model.lists(model.users, part="val"))


@pytest.mark.parametrize(("name", "users"), [("rp3beta", 150), ("ease", 60)])
def test_a_history_is_read_and_weighted_as_the_runs_data_was(tuner, name, users):
    frame = log(users).drop_duplicates(["user", "item", "time"])
    frame["rating"] = frame.groupby(["user", "item"]).rating.transform("first")
    fitted(tuner, frame, name, *TIMED, settings=[*WEIGHTING, "rating_power=1"], out="first")
    assert tuner("refresh", "first", "--data=data.csv", "--out=model")[0] == 0
    model = load("model")
    expected = model.lists()
    others = frame.assign(item=frame.item.to_numpy()[::-1], country="XX")
    events = pd.concat([frame, others]).assign(user=lambda rows: "new " + rows.user)
    assert_same(model.lists("new " + model.users, history=events), expected)
    bare = model.lists("new " + model.users, history=events[: len(frame)][["user", "item"]])
    assert (bare[0] == expected[0]).mean() < 0.9

    # A known user's newer events join those that the export has.
    newer = frame.groupby("user").head(1).assign(item="i20", time=1_720_000_000, rating=5)
    newer = newer[~newer.user.isin(frame.user[frame.item == "i20"])]
    asked = newer.user.to_numpy(object)
    whole = pd.concat([frame, newer]).assign(user=lambda rows: "new " + rows.user)
    joined = model.lists(asked, history=newer)
    assert_same(joined, model.lists("new " + asked, history=whole))
    assert (joined[0] == model.lists(asked)[0]).mean() < 0.9


def test_prices_apply_to_histories_and_keep_lists_full(tuner):
    model = fitted(tuner, shop(), "rp3beta", "--reranker=prices", "--strength=3")
    plain = fitted(tuner, shop(), "rp3beta", out="plain")
    own, history = model.lists(part="val"), train_of(model)
    assert len(np.unique(own[0])) > len(np.unique(plain.lists(part="val")[0]))
    history["user"] = "new " + history.user
    assert_same(model.lists("new " + model.users, part="val", history=history), own)
    only, exclude = model.items[:70], model.items[:10]
    items, _ = model.lists(history=history, only=only, exclude=exclude)
    assert ((items >= 10) & (items < 70)).all()
    assert (model.lists(history={"v": ["i9"]}, only=["i9", "i12"])[0] >= 0).sum() == 1


def test_an_embedding_model_folds_in_and_has_cosine_neighbours(tuner):
    model = fitted(tuner, shop(), "bprmf", settings=["epochs=30", "dim=8", "batch=256"])
    # Known users' histories under new ids score nearly as their learnt vectors do, on one scale.
    history, everything = train_of(model), len(model.items)
    history["user"] = "new " + history.user
    new = model.recommend("new " + model.users, k=everything, history=history)
    own = model.recommend(k=everything, part="val").assign(user=lambda rows: "new " + rows.user)
    both = own.merge(new, on=["user", "item"], validate="1:1")
    assert len(both) == len(own) and both.score_x.corr(both.score_y) > 0.9
    assert both.score_y.std() == pytest.approx(both.score_x.std(), rel=0.15)
    vectors = pd.DataFrame(model.scorer.vectors[1].numpy().T, model.items)
    vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    cosines = (vectors @ vectors.loc["i9"]).drop(["i9", "i12"]).nlargest(5)
    found = model.similar("i9", k=5, exclude=["i12"])
    assert list(found.similar) == list(cosines.index)
    np.testing.assert_allclose(found.score, cosines, rtol=1e-5)


def test_similar_items_of_a_neighbourhood_model_ignore_the_trend(tuner):
    model = fitted(tuner, log(), "itemknn", *TIMED, settings=["shrink=0", "trend_power=2"])
    Path("items.txt").write_text("i9\nunheard of\n007\n")
    status, output, errors = tuner(
        "similar", "model", "--items=items.txt", "--k=4", "--out=like.csv", "--json"
    )
    assert status == 0 and json.loads(output)["unknown_items"] == 1 and "unheard of" in errors
    found = pd.read_csv("like.csv", dtype={"item": str}, keep_default_na=False)
    assert list(found.columns) == ["item", "similar", "score"] and len(found) == 8
    has = pd.crosstab(*train_of(model).to_numpy().T)
    for item in "i9", "007":
        cosines = (has.T @ has[item] / np.sqrt(has.sum() * has[item].sum())).drop(item)
        own = found[found.item == item]
        np.testing.assert_allclose(own.score, cosines.nlargest(4), rtol=1e-5)
        np.testing.assert_allclose(own.score, cosines[own.similar.str.strip()], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Unknown")
@pytest.mark.parametrize("name", ["ease", "rp3beta"])
def test_only_and_exclude_apply_before_the_top_k(tuner, name, monkeypatch):
    monkeypatch.setattr(recommender, "AT_ONCE", 1000)
    model, rng = fitted(tuner, shop(), name), np.random.default_rng(0)
    users, history = [*model.users[:40], "visitor", "stranger"], {"visitor": ["i9", "i12", "?"]}
    whole = model.recommend(users, k=len(model.items), history=history)
    some = [*rng.choice(model.items, 70, replace=False), "sold elsewhere"]
    own = {user: list(rng.choice(model.items, 50)) for user in users[1:]} | {users[3]: []}
    pairs = pd.DataFrame([(u, i) for u in own for i in own[u]], columns=["user", "item"])
    in_own = pd.Series([i in own.get(u, ()) for u, i in zip(whole.user, whole.item, strict=True)])
    for given, allowed in [
        ({"exclude": some}, ~whole.item.isin(some)),
        ({"only": set(some), "exclude": pairs}, whole.item.isin(some) & ~in_own),
        (
            {"only": own, "exclude": some[0]},
            (in_own | ~whole.user.isin(own)) & (whole.item != some[0]),
        ),
        ({"only": []}, whole.item.isin([])),
    ]:
        expected = whole[allowed].groupby("user").head(10)
        found = model.recommend(users, history=history, **given)
        assert found[["user", "item"]].values.tolist() == expected[["user", "item"]].values.tolist()


def test_the_command_and_python_agree_and_count_what_is_unknown(tuner):
    model = fitted(tuner, log(), "rp3beta", *TIMED, "--strength=1")
    rows = ["v,i9,DE", "u9,i100,DE", "v,new,DE", "lost,new,DE", "abroad,i9,XX", "v,i12,DE"]
    Path("events.csv").write_text("\n".join(["customer_id,sku,country", *rows]))
    Path("out.txt").write_text("007\nNA\n")
    Path("only.csv").write_text("user,item\nu9,i50\nu9,i51\nu9,007\n")
    flags = "--history=events.csv", "--exclude=out.txt", "--only=only.csv", "--out=lists.tsv"
    status, output, errors = tuner("recommend", "model", "--json", *flags)
    assert status == 0 and "'new'" in errors, errors
    counts = {"users": 4, "unknown_users": 3, "from_history": 2, "unknown_items": 1, "rows": 32}
    assert json.loads(output).items() >= counts.items()
    history = {"v": ["i9", "i12", "new"], "u9": ["i100"], "lost": ["new"], "abroad": []}
    with pytest.warns(UserWarning, match="Unknown"):
        found = model.recommend(history=history, exclude=["007", "NA"], only={"u9": ["i50", "i51"]})
    written = pd.read_csv("lists.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert written[["user", "item"]].values.tolist() == found[["user", "item"]].values.tolist()

    # The baseline of a split by time is `trending`, whose counts are decayed.
    counts = train_of(model).item.value_counts()
    baseline = found[found.user == "lost"]
    assert (baseline.score.to_numpy() < counts[baseline.item]).all()

    Path("out.txt").write_text("\n")
    Path("events.csv").write_text("user,item,country\nabroad,i9,XX\n")
    status, output, errors = tuner("recommend", "model", "--json", *flags)
    assert status == 0 and json.loads(output)["rows"] == 10, errors
    Path("events.csv").write_text("user,item\n")
    status, output, errors = tuner("recommend", "model", "--json", *flags)
    assert status == 0 and json.loads(output)["rows"] == 0, errors
    Path("only.csv").write_text("u9,i50\nu8,i51\n")
    status, output, _ = tuner("recommend", "model", "--json", *flags[1:])
    assert json.loads(output)["rows"] == 10 * (len(model.users) - 2) + 2
    status, _, errors = tuner("recommend", "model", *flags[:2], "--out=out.txt")
    assert status == 2 and "overwrite an input" in errors

    for given, message in [
        ({"history": ["i9"]}, "history is a list"),
        ({"history": {"v": [["i9"]]}}, "is no id"),
        ({"history": pd.DataFrame({"user": [None], "item": ["i9"]})}, "has no user"),
        ({"history": {7: ["i9"], "7": ["i12"]}}, "two ways"),
        ({"history": pd.DataFrame({"user": "v", "item": ["i9"], "event": "x"})}, "no weight"),
        ({"exclude": [None]}, "is no id"),
        ({"only": pd.DataFrame({"sku": ["i9"]})}, "needs user and item"),
        ({"k": True}, "--k True"),
    ]:
        with pytest.raises(InputError, match=message):
            model.recommend(**given)


def test_one_row_of_a_request_does_not_change_another(tuner):
    model = fitted(tuner, log(), "rp3beta", *TIMED, settings=WEIGHTING)
    events = [
        {"item": "i9", "country": "DE", "event": "buy", "time": "2024-01-31"},
        {"item": "i10", "country": "XX", "event": "buy", "time": "2024-01-31"},
        {"item": "i13", "country": "DE", "event": "view", "time": "2023-12-31"},
    ]
    rows = pd.DataFrame({"user": "v", "history": [["i9", "i12"], events, None, events[1:2]]})
    histories = {"v": ["i9", "i12"]}, pd.DataFrame(events).assign(user="v"), {"v": []}, {"v": []}
    expected = [list(model.items[model.lists(history=each)[0][0]]) for each in histories]
    assert list(online.answer(model, rows, {})["items"]) == expected
    with pytest.raises(InputError, match="has the time 45322, and the run's times were dates"):
        model.lists(history=histories[1].assign(time=45322))
    assert "i10" in model.recommend(history=histories[1], k=150).item.tolist()


def test_threads_share_a_model(tuner):
    model = fitted(tuner, shop(), "vnn", "--strength=1", settings=["epochs=1"])
    asked = [[user, model.users[0], user] for user in model.users[:60]]
    expected = [model.lists(users, exclude=["i9"])[0] for users in asked]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda users: model.lists(users, exclude=["i9"])[0], asked))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(expected[5][0], expected[5][2])
    with pytest.raises(InputError, match="vnn cannot make lists from a history"):
        model.recommend(history={"v": ["i9"]})


def test_what_a_plug_in_cannot_do_is_refused(tuner):
    model = fitted(tuner, shop(), f"{HERE}/own_scorer.py:Near")
    first = list(model.recommend("u9", k=11).item)
    assert list(model.recommend("u9", exclude=first[0]).item) == first[1:]
    for call, message in [
        (lambda: model.recommend(history={"v": ["i9"]}), "Near cannot make lists from a history"),
        (lambda: model.recommend(only=first), "best 100 items"),
        (lambda: model.similar("i9"), "no similar items"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    novel = f"--reranker={HERE.parents[1]}/examples/novel.py:Novel"
    model = fitted(tuner, shop(), "ease", novel, out="reranked")
    for given in {"history": {"v": ["i9"]}}, {"exclude": ["i9"]}:
        with pytest.raises(InputError, match="holds finished lists"):
            model.recommend(**given)


def test_an_export_of_the_first_release_excludes_and_else_says_to_export_again(tuner):
    old = HERE.parent / "stored" / "0.1.0"
    shutil.copytree(old / "export", "old")
    model = load("old")
    first = model.recommend(701).item[0]
    after = model.recommend(701, exclude=[first]).item
    assert first not in set(after) and len(after) == model.about["length"]
    data = old / "ratings.csv"
    for words in ["recommend", "--history", data], ["similar"], ["refresh", "--data", data]:
        status, _, errors = tuner(*words, "old", "--out=new")
        assert status == 2 and "Export the run again" in errors and not Path("new").exists()
