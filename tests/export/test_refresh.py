import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tuner as api
from tests.export.runs import shop
from tests.export.test_export import exported
from tests.export.test_histories import HERE, fitted, log


def refreshed(tuner, frame, *flags, source="model", out="new"):
    frame.to_csv("new.csv", index=False)
    status, output, errors = tuner(
        "refresh", source, "--data=new.csv", "--out", out, "--json", *flags
    )
    assert status == 0, errors
    return json.loads(output), errors


def test_the_same_data_gives_the_same_lists(tuner, run):
    before = exported(tuner, run, "--require", "aplt>=0.4")
    about, _ = refreshed(tuner, shop(), "--no-refit")
    assert about["test"]["ndcg"] == pytest.approx(before["test"]["ndcg"]) and about["reproduced"]
    assert about["refreshed"]["kept"] == 1 and not about["warnings"]
    assert api.load("new").recommend().equals(api.load("model").recommend())


def test_new_data_is_served_and_meets_the_exposure_bound_again(tuner, run):
    before = exported(tuner, run, "--require", "aplt>=0.4")
    frame = shop(users=500).query("user != 'u9'")
    Path("tail.txt").write_text("\n".join(f"i{number}" for number in range(100, 150)))
    about, errors = refreshed(tuner, frame, "--tail=tail.txt")
    model = api.load("new")
    assert about["params"] == before["params"] and model.split.train.nnz == len(frame)
    assert about["refreshed"]["users"] == {"now": 499, "new": 350, "gone": 1}
    assert "350 new, 1 gone" in errors
    share = model.recommend(k=10).item.map(dict(zip(model.items, model.tail, strict=True))).mean()
    assert share >= 0.4 and about["served"]["aplt"] == pytest.approx(share)
    assert about["added_strength"] > 0 and not about["warnings"]


def test_a_fall_on_the_newest_events_calls_for_a_search(tuner):
    frame = log(400)
    flags = "--split-at=1708000000,1709000000", "--where=country!=XX"
    fitted(tuner, frame, "ease", *flags)
    later = frame.assign(time=frame.time + 10**8)
    about, errors = refreshed(tuner, later)
    assert not about["warnings"] and "same shares" in errors
    newest = later.time > later.time.quantile(0.85)
    later.loc[newest, "item"] = [
        f"i{n}" for n in np.random.default_rng(0).integers(8, 120, newest.sum())
    ]
    # From Python, and from the export that was refreshed: the search's value is still the mark.
    with pytest.warns(UserWarning, match="On the newest events, ndcg is .* `tuner search`"):
        model = api.refresh("new", later, "third", quiet=True)
    assert model.about["refreshed"]["searched"] == api.load("model").about["test"]["ndcg"]


def test_wrong_input(tuner):
    plugin = Path(shutil.copy(HERE / "own_scorer.py", "mine.py"))
    fitted(tuner, shop(), "mine.py:Near", "--no-validation")
    plugin.write_text("raise SystemExit('this file must not run')")
    for words, message in [
        (["refresh", "model", "--data=data.csv", "--out=model"], "nothing is overwritten"),
        (["refresh", "model", "--out=new"], "--data is needed"),
        (["refresh", "model", "--data=data.csv", "--out=new"], "has changed since the export"),
        (["fit", "--model=ease", "--out=model"], "nothing is overwritten"),
    ]:
        status, _, errors = tuner(*words)
        assert status == 2 and message in errors and not Path("new").exists(), words
