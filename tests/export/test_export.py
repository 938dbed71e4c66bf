import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.trust import planted
from tests.export.runs import AWKWARD, shop
from tuner import InputError, load
from tuner.results.stored import open_run

HERE = Path(__file__).parent


def exported(tuner, run, *flags, out="model"):
    status, output, errors = tuner("export", run, "--out", out, "--json", *flags)
    assert status == 0, errors
    return json.loads(output)


def evaluated(tuner, data, part, *flags):
    assert tuner("recommend", "model", "--out", "lists.csv", "--part", part)[0] == 0
    status, output, errors = tuner(
        "evaluate", "--data", data, "--recs", "lists.csv", "--part", part, "--json", *flags
    )
    assert status == 0, errors
    return json.loads(output)[part]


def assert_reproduces(tuner, run, data, about, *flags):
    (trial,) = [t for t in open_run(run).result.trials if t.number == about["trial"]]
    point = trial.points[about["point"]]
    assert about["reproduced"]
    for part in "val", "test":
        values, recorded = evaluated(tuner, data, part, *flags), getattr(point, part)
        assert {"ndcg", "aplt", "umad", "gini"} <= values.keys()
        assert values == pytest.approx({name: recorded[name] for name in values}, rel=1e-5)
    return point


@pytest.mark.parametrize("model", ["popularity", "gfcf", "lightgcn", "vnn", "own_scorer"])
def test_each_family_reproduces_its_record(tuner, runs, data, model):
    trained = ["epochs=4"] if model in ("lightgcn", "vnn") else []
    source = f"{HERE}/own_scorer.py:Near" if model == "own_scorer" else model
    run = runs(model, data=data, models=source, trials=1, set=trained, strengths=4, k=10)
    (trial,) = open_run(run).result.trials
    # An epoch before the last, where there is one, and a bonus.
    epochs = sorted({point.epoch for point in trial.points})[-2:]
    index = next(at for at, p in enumerate(trial.points) if p.epoch == epochs[0] and p.strength)
    about = exported(tuner, run, "--trial", trial.number, "--point", index)
    assert assert_reproduces(tuner, run, data, about, "--k", 10).strength > 0


def test_the_best_point_that_meets_the_condition(tuner, run, data):
    about = exported(tuner, run, "--require", "aplt>=0.5")
    point = assert_reproduces(tuner, run, data, about, "--k", 10, "--metrics", "ndcg@30")
    others = [row.point.val for row in open_run(run).result.rows()]
    assert point.val["aplt"] >= 0.5
    assert point.val["ndcg"] == max(val["ndcg"] for val in others if val["aplt"] >= 0.5)
    assert point.val["ndcg"] < max(val["ndcg"] for val in others)


def test_each_groups_own_strength_and_the_audit_protocol(tuner, runs, tmp_path):
    data, groups = planted(tmp_path, 20_000).values()
    flags = {"models": "ease", "trials": 1, "protocol": "audit", "objectives": "umad,ndcg,aplt"}
    run = runs("fair", data=data, groups=groups, **flags)
    (trial,) = open_run(run).result.trials
    index = max(
        at for at, p in enumerate(trial.points) if len(set(p.reranking["strength_group"])) > 1
    )
    about = exported(tuner, run, "--trial", 0, "--point", index)
    assert_reproduces(tuner, run, data, about, "--protocol", "audit", "--groups", groups)


@pytest.mark.parametrize("model", ["biases", "vnn"])
def test_ratings_reproduce_the_recorded_error(tuner, runs, data, model):
    trained = ["epochs=2"] * (model == "vnn")
    run = runs(f"rated-{model}", data=data, models=model, objectives="rmse", trials=1, set=trained)
    about, frame = exported(tuner, run), shop()
    assert about["reproduced"]
    assert about["retrained_val"]["rmse"] == pytest.approx(about["val"]["rmse"])
    served = load("model")
    split = served.split
    users, items = split.val.tocoo().coords
    true = frame.set_index(["user", "item"]).rating
    truth = true[list(zip(split.users[users], split.items[items], strict=True))].to_numpy()
    guess = served.ratings(split.users[users], split.items[items])
    unseen = items >= len(served.items)
    assert (np.isnan(guess) == unseen).all()
    # The search guesses the user's mean for an item that train lacks.
    train = split.train.tolil().rows
    guess[unseen] = [true[split.users[u]][split.items[train[u]]].mean() for u in users[unseen]]
    assert np.sqrt(np.mean((guess - truth) ** 2)) == pytest.approx(about["val"]["rmse"], rel=1e-5)


def test_lists_leave_out_all_known_items_and_match_a_plain_ranking(tuner, run):
    exported(tuner, run, "--require", "aplt>=0.4")
    model, frame = load("model"), shop()
    bonuses = model._state["bonuses"].numpy()
    assert bonuses.min() > 0
    asked = [*AWKWARD, "u140", "u9", "u77"]
    lists = model.recommend(asked, k=10)
    assert list(dict.fromkeys(lists.user)) == asked
    for user, row in zip(asked, model.rows(asked), strict=True):
        scores = model.scorer.scores(slice(row, row + 1))[0].numpy()
        taken, top = np.isin(model.items, frame.item[frame.user == user]), []
        for place in range(10):
            boosted = scores + bonuses[row] * np.log2(place + 2) * model.tail
            top.append(np.where(taken, -np.inf, boosted).argmax())
            taken[top[-1]] = True
        expected = model.items[sorted(top, key=lambda item: (-scores[item], item))]
        assert list(lists.item[lists.user == user]) == list(expected)
    with pytest.warns(UserWarning, match="less of the tail"):
        assert list(model.recommend("u9", k=3).item) == list(lists.item[lists.user == "u9"][:3])


def test_unknown_users_get_the_popular_list(tuner, run):
    exported(tuner, run, "--require", "aplt>=0.4")
    Path("users.txt").write_text("stranger\n007\n7\nstranger\n")
    flags = "--users", "users.txt", "--k", 3, "--out", "lists.csv", "--json"
    status, output, errors = tuner("recommend", "model", *flags)
    assert (status, json.loads(output)["unknown_users"]) == (0, 2)
    assert "'stranger'" in errors
    rows = list(csv.DictReader(Path("lists.csv").read_text().splitlines()))
    assert [row["user"] for row in rows] == ["stranger"] * 3 + ["007"] * 3 + ["7"] * 3
    counts = np.sort((load("model").split.train.toarray()).sum(0))[::-1]
    assert [float(row["score"]) for row in rows[:3]] == list(counts[:3])


def test_no_written_cell_is_a_formula(tuner, run):
    exported(tuner, run)
    assert tuner("recommend", "model", "--out", "lists.csv")[0] == 0
    cells = {
        cell for row in csv.reader(Path("lists.csv").read_text().splitlines()) for cell in row[:2]
    }
    assert {"007", 'say "hi", Zoë', "<b>1</b>"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    assert set(AWKWARD) <= set(load("model").recommend().user)


def test_a_refit_knows_all_the_data(tuner, run):
    about = exported(tuner, run, "--refit", "--require", "aplt>=0.4")
    model, frame = load("model"), shop()
    assert about["reproduced"] is None
    users, items = model.split.train.tocoo().coords
    pairs = set(zip(model.users[users], model.items[items], strict=True))
    assert pairs == set(zip(frame.user, frame.item, strict=True))
    lists = model.recommend(k=10)
    assert lists.merge(frame, on=["user", "item"]).empty
    tail = dict(zip(model.items, model.tail, strict=True))
    assert about["served"]["aplt"] == pytest.approx(lists.item.map(tail).mean())
    assert model.recommend("stranger").score[0] == frame.item.value_counts().max()
    status, _, errors = tuner("recommend", "model", "--out", "lists.tsv", "--part", "val")
    assert status == 2 and "--refit" in errors


def test_a_refit_that_would_miss_its_exposure_gets_just_enough_strength(tuner, run, monkeypatch):
    from tuner.export import contents

    def with_smaller_tail(*given, usual=contents.on_all_data):
        whole = usual(*given)
        whole.tail[::2] = 0
        return whole

    monkeypatch.setattr(contents, "on_all_data", with_smaller_tail)
    about = exported(tuner, run, "--refit", "--require", "aplt>=0.4")
    assert about["added_strength"] > 0 and not about["warnings"]
    assert 0.4 <= about["served"]["aplt"] < 0.41


def test_a_refit_keeps_the_users_own_tail(tuner, runs, data, tmp_path):
    tail = {"i50", "i51", *(f"i{number}" for number in range(120, 150))}  # some only held out
    (tmp_path / "tail.txt").write_text("\n".join(sorted(tail)))
    run = runs("tail", data=data, models="rp3beta", trials=1, tail=tmp_path / "tail.txt")
    exported(tuner, run, "--refit")
    model = load("model")
    assert set(model.items[model.tail > 0]) == tail
    (tmp_path / "tail.txt").write_text("i50\n")
    status, _, errors = tuner("export", run, "--out", "other")
    assert status == 2 and "--tail" in errors and not Path("other").exists()


def test_moved_data_is_named_and_other_data_refused(tuner, runs, data, tmp_path):
    mine = Path(shutil.copy(data, tmp_path / "mine.csv"))
    run = runs("moved", data=mine, models="popularity", trials=1)
    mine.rename("elsewhere.csv")
    status, _, errors = tuner("export", run, "--out", "model")
    assert status == 2 and "--data" in errors
    shop()[5:].to_csv(mine, index=False)
    status, _, errors = tuner("export", run, "--out", "model")
    assert status == 2 and "fingerprint" in errors and not Path("model").exists()
    assert exported(tuner, run, "--data", "elsewhere.csv")["reproduced"]
    status, _, errors = tuner("recommend", "model", "--out", "elsewhere.csv")
    assert status == 2 and Path("elsewhere.csv").read_bytes() == data.read_bytes()


def test_a_point_that_does_not_reproduce_says_so(tuner, run, monkeypatch):
    from tuner.evaluation.trial import retrain
    from tuner_models.classic.popularity import Popularity

    def other(model, *rest):
        return retrain(Popularity(), *rest)

    monkeypatch.setattr("tuner.export.contents.retrain", other)
    status, output, errors = tuner("export", run, "--out", "model")
    assert status == 0 and "does not reproduce" in errors and "reproduces" not in output
    assert load("model").about["reproduced"] is False


def test_a_failed_export_leaves_nothing(tuner, run, monkeypatch):
    def diverge(*_):
        raise FloatingPointError("it diverged")

    monkeypatch.setattr("tuner.export.contents.retrain", diverge)
    assert tuner("export", run, "--out", "model")[0] == 1
    assert not Path("model").exists()


def test_wrong_input(tuner, run):
    exported(tuner, run, "--trial", -1)
    before = {path: path.read_bytes() for path in Path("model").iterdir()}
    for words, message in [
        (["export", run, "--out", "model"], "nothing is overwritten"),
        (["export", run], "--out is needed"),
        (["export", run, "--out", "new", "--point", 0], "Add --trial"),
        (["export", run, "--out", "new", "--require", "aplt>0.3"], ">= or <="),
        (["export", run, "--out", "new", "--device", "tpu"], "--device tpu"),
        (["export", "model", "--out", "new"], "settings.json"),
        (["recommend", run, "--out", "x.tsv"], "exported first"),
        (["recommend", "model", "--out", "model/ids.json"], "never overwritten"),
        (["recommend", "model", "--out", "x.tsv", "--k", 0], "--k 0"),
        (["recommend", "model", "--out", "x.tsv", "--users", "none.txt"], "none.txt"),
    ]:
        status, _, errors = tuner(*words)
        assert status == 2 and message in errors, words
    assert before == {path: path.read_bytes() for path in Path("model").iterdir()}
    assert not Path("new").exists() and not Path("x.tsv").exists()

    scorer, about = Path("model/scorer.safetensors"), Path("model/export.json")
    scorer.write_bytes(before[scorer][:-4] + b"\1\2\3\4")
    with pytest.raises(InputError, match=r"scorer\.safetensors is missing or is not"):
        load("model")
    about.write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="has format 99"):
        load("model")


def test_loading_needs_no_search_library_plugin_or_data(tuner, runs, data, tmp_path):
    plugin = Path(shutil.copy(HERE / "own_scorer.py", tmp_path))
    exported(tuner, runs("gone", data=data, models=f"{plugin}:Near", trials=1))
    expected = load("model").recommend().to_json()
    with pytest.raises(InputError, match="1 to 100 items"):
        load("model").recommend(k=101)
    plugin.unlink()
    Path("model").rename("moved")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['ray', 'optuna', 'mlflow', 'duckdb']));"
        "import tuner; print(tuner.load('moved').recommend().to_json())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == expected, done.stderr


@pytest.mark.parametrize("trial", [0, 1])
def test_a_run_of_format_1(tuner, trial):
    run = shutil.copytree(HERE.parent / "stored" / "format_1", "old")
    about = exported(tuner, run, "--trial", trial, "--point", 1)
    flags = "--split=70/10/20", "--mask-validation"
    assert assert_reproduces(tuner, Path(run), "demo:3000", about, *flags).strength > 0


def test_a_refit_serves_the_users_who_came_after_the_cut(tuner, runs, tmp_path):
    frame = shop().assign(time=lambda rows: np.random.default_rng(0).random(len(rows)))
    late = frame.user.isin(["u20", "u21", "u22"])
    frame.assign(time=frame.time.mask(late, 0.9 + frame.time / 10)).to_csv("log.csv", index=False)
    Path("groups.csv").write_text("user,group\nu20,b\nu30,a\nu31,b\nu21,new\n")
    flags = {"split_by": "global-time", "groups": tmp_path / "groups.csv"}
    run = runs("late", data=tmp_path / "log.csv", models="ease", trials=1, **flags)
    assert "--refit includes them" in tuner("export", run, "--out", "before")[2]
    exported(tuner, run, "--refit")
    lists = load("model").recommend()
    assert set(lists.user) == set(frame.user) and lists.merge(frame, on=["user", "item"]).empty
    assert load("model").split.train.nnz == len(frame)


@pytest.mark.parametrize("name", ["orders.csv", "orders.parquet"])
def test_float_ids_find_their_users(tuner, runs, tmp_path, name):
    frame = shop().assign(user=lambda rows: rows.user.factorize()[0] + 701.0)
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name)
    exported(tuner, runs(name, data=tmp_path / name, models="ease", trials=1))
    model = load("model")
    assert list(model.recommend(frame.user.unique()).item) == list(model.recommend().item)
    Path("users.txt").write_text("701\n702.0\n")
    output = tuner("recommend", "model", "--users", "users.txt", "--out", "lists.tsv", "--json")[1]
    assert json.loads(output)["unknown_users"] == 0


def test_an_export_that_lacks_a_key_is_refused_or_does_not_need_it(tuner, run):
    about = exported(tuner, run)
    assert tuner("recommend", "model", "--out", "whole.tsv")[0] == 0
    saved, refused = json.loads(Path("model/export.json").read_text()), set()
    for key in saved:
        Path("model/export.json").write_text(json.dumps({k: saved[k] for k in saved if k != key}))
        status, _, errors = tuner("recommend", "model", "--out", "lists.tsv")
        if status:
            assert status == 2 and "export.json is missing or is not as" in errors
            refused.add(key)
        else:
            assert Path("lists.tsv").read_text() == Path("whole.tsv").read_text()
    assert {"k", "data", "reranking"} <= refused < about.keys()
