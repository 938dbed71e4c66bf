import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.export.runs import finished_run, shop
from tests.pages import ROOT, blocks
from tests.plugins.conftest import forget
from tuner import InputError, load, open_run
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings


@pytest.fixture(autouse=True)
def files(tuner):
    shutil.copy(ROOT / "examples/novel.py", "novel.py")
    shop().to_csv("shop.csv", index=False)


def searched(rerankers="bonus,novel.py:Novel", **flags):
    flags = {"models": "ease", "trials": 1, "k": 10, "strengths": 9} | flags
    return open_run(finished_run(Path("run"), data="shop.csv", rerankers=rerankers, **flags))


def test_the_example_is_short_and_is_the_one_in_the_manual():
    source = (ROOT / "examples/novel.py").read_text()
    assert len(source.splitlines()) < 40 and source in blocks("docs/guide/rerankers.md", "python")


@pytest.mark.parametrize("protocol", ["default", "audit"])
def test_it_is_searched_reported_exported_and_served_without_its_file(tuner, protocol):
    points = searched(protocol=protocol, set="Novel.weight=0.1..10").points
    assert points.reranker.value_counts().to_dict() == {"none": 1, "bonus": 4, "Novel": 4}
    own = points[points.reranker == "Novel"]
    assert list(own["Novel.weight"]) == pytest.approx(10 ** np.arange(-0.75, 1, 0.5))
    assert own.val_arp.is_monotonic_decreasing and own.val_aplt.iloc[-1] > points.val_aplt[0]

    chosen = own.iloc[1]
    flags = "--trial", 0, "--point", chosen.point, "--json"
    assert json.loads(tuner("export", "run", "--out", "model", *flags)[1])["reproduced"]
    Path("novel.py").unlink()
    forget()
    assert tuner("report", "run")[0] == 0 and "Novel.weight" in Path("run/report.html").read_text()
    tuner("recommend", "model", "--part=test", "--out=lists.tsv")
    flags = "--data=shop.csv", "--k=10", f"--protocol={protocol}", "--order=rows", "--json"
    values = json.loads(tuner("evaluate", "--recs=lists.tsv", *flags)[1])["test"]
    assert [values["ndcg"], values["aplt"]] == pytest.approx([chosen.test_ndcg, chosen.test_aplt])
    served = load("model").recommend()
    assert len(served) == 10 * 150 and served.merge(shop(), on=["user", "item"]).empty


def test_fit_gives_the_lists_of_a_plain_loop(tuner):
    flags = "fit", "--data=shop.csv", "--model=ease", "--protocol=audit"
    tuner(*flags, "--k=5", "--reranker=novel.py:Novel", "--set=weight=0.3", "--recs=own.tsv")
    tuner(*flags, "--k=150", "--recs=all.tsv")
    tuner("data", "shop.csv", "--out=split")
    own, every = (pd.read_csv(f"{n}.tsv", sep="\t", keep_default_na=False) for n in ("own", "all"))
    train = pd.read_csv(
        "split/train.tsv", sep="\t", names=["user", "item", "rating"], na_filter=False
    )
    scale = every.groupby("user").head(5).score.std(ddof=0)
    every["priority"] = every.score / scale - 0.3 * np.log1p(
        every.item.map(train.item.value_counts())
    )
    expected = every.sort_values("priority", ascending=False).groupby("user").head(5)
    assert own.groupby("user").item.agg(list).equals(expected.groupby("user").item.agg(list))


def test_none_turns_re_ranking_off_and_a_plug_in_may_stand_alone():
    assert list(searched("none").points.strength) == [0]
    shutil.rmtree("run")
    assert set(searched("novel.py:Novel").points.reranker) == {"none", "Novel"}


def test_an_edited_one_is_refused_and_a_wrong_one_fails_its_trials(tuner):
    searched()
    source = Path("novel.py").read_text()
    Path("novel.py").write_text(source.replace("log1p()", "log1p() / 0"))
    forget()
    with pytest.raises(InputError, match="has changed"):
        prepare_resume(ResumeSettings(run="run", trials=2))
    shutil.rmtree("run")
    assert searched().points.empty
    for text, message in ("bonsu", "Did you mean bonus"), ("novel.py:Range", "base.Reranker"):
        status, _, errors = tuner("search", "--rerankers", text)
        assert status == 2 and message in errors
