import time
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

from tuner.data import DataOptions, load, read_recs
from tuner.errors import InputError
from tuner.evaluation.task import Task
from tuner.evaluation.trial import evaluate_lists, fit_once, run_trial
from tuner_models import model_class, ops
from tuner_models.base import Context, Model
from tuner_models.cache import Cache
from tuner_models.scorers import Products

EASE = model_class("ease")()


@pytest.fixture(scope="module")
def split():
    return load(DataOptions(data="demo:6000")).split


class Fixed(Model):
    """Gives item i the score `scale * (i % 9)` at every epoch."""

    tasks: ClassVar[tuple[str, ...]] = ("ranking", "rating")
    epochs: int = 640
    scale: float = 1.0

    def fit(self, train, ctx):
        users, items = np.ones((train.shape[0], 1)), self.scale * (np.arange(train.shape[1]) % 9)
        for _ in range(self.epochs):
            yield Products([ops.dense(users, "cpu"), ops.dense(items[None], "cpu")])


def epochs_of(*args, **kwargs):
    return [points[0].epoch for points in run_trial(*args, Context(), **kwargs)]


def test_strengths_spread_over_the_whole_range_of_aplt(split):
    task = Task(split, ("ndcg", "aplt"))
    (points,) = run_trial(EASE, task, Context())
    aplt = np.array([point.val["aplt"] for point in points])
    assert points[0].strength == 0
    assert 0 <= np.diff(aplt).min() <= np.diff(aplt).max() < 0.2
    assert 0.95 * task.tail_cap() < aplt[-1] <= task.tail_cap()


def test_a_point_is_reproduced_by_its_strength_and_by_its_lists(split, tmp_path):
    task = Task(split, ("ndcg", "aplt", "recall@5"))
    (points,) = run_trial(EASE, task, Context())
    point, recs = points[4], tmp_path / "recs.tsv"
    again = fit_once(
        EASE, task, Context(), pick_epoch=False, reranker=task.reranker_of(point), recs=recs
    )
    listed = evaluate_lists(task, *read_recs(recs, split, 20), "test")
    for name, value in listed.items():
        assert point.test[name] == pytest.approx(value, rel=1e-5), name
        assert point.val[name] == pytest.approx(again.val[name]), name


@pytest.mark.parametrize("hidden", [True, False])
def test_validation_items_are_masked_at_test_time_if_the_split_says_so(split, hidden, tmp_path):
    task, recs = Task(replace(split, mask_validation=hidden)), tmp_path / "recs.tsv"
    fit_once(EASE, task, Context(), pick_epoch=False, recs=recs)
    items, _ = read_recs(recs, split, 20)
    users = np.arange(len(items))[:, None]
    assert not split.train.toarray()[users, items].any()
    assert split.val.toarray()[users, items].any() != hidden


def test_training_stops_on_a_plateau_or_at_the_deadline(split):
    task = Task(split, ("ndcg",))
    assert epochs_of(Fixed(), task) == [20, 40]
    assert epochs_of(Fixed(), task, evaluations=1) == [640]
    assert epochs_of(Fixed(), task, deadline=time.time()) == [1]


def test_rating_errors_match_numpy(split):
    point = fit_once(Fixed(epochs=1), Task(split, ("rmse",)), Context(), pick_epoch=False)
    held, train = split.test.tocoo(), split.train
    means = train.sum(1) / np.diff(train.indptr)
    guesses = np.where(held.col < train.shape[1], np.clip(held.col % 9, 1, 5), means[held.row])
    assert point.test["rmse"] == pytest.approx(np.sqrt(np.mean((guesses - held.data) ** 2)))
    assert point.test["mae"] == pytest.approx(np.abs(guesses - held.data).mean())


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("metric", ["ndcg", "rmse"])
def test_scores_that_are_not_finite_fail_the_trial(split, metric):
    with pytest.raises(FloatingPointError):
        epochs_of(Fixed(scale=1e300), Task(split, (metric,)))


def test_metrics_that_the_data_cannot_give_are_refused(split):
    with pytest.raises(InputError, match="has none"):
        Task(replace(split, has_ratings=False), ("rmse",))
    with pytest.raises(InputError, match="two user groups"):
        Task(split, ("umad",), groups=np.zeros(len(split.users), int))


def test_reported_metrics_change_nothing(split):
    (plain,) = run_trial(EASE, Task(split, ("ndcg",)), Context())
    (wider,) = run_trial(EASE, Task(split, ("ndcg",), reported=("aplt@50",)), Context())
    assert [point.val["ndcg"] for point in wider] == [plain[0].val["ndcg"]]
    assert "aplt@50" in wider[0].val


def test_the_tail_cap_follows_the_cut_off(split):
    task = Task(split, tail=(np.arange(split.train.shape[1]) < 3).astype(float))
    assert (task.tail_cap(), task.tail_cap(5), task.tail_cap(2)) == (0.15, 0.6, 1)


def test_the_cache_keeps_what_was_used_last(split, tmp_path):
    cache, computed = Cache(tmp_path, max_bytes=20_000), []

    def get(number):
        def compute():
            computed.append(number)
            return {"x": np.full(1000, number)}

        time.sleep(0.02)  # file times are coarse
        return cache.get(split.train, ("test", number), compute)["x"][0]

    assert [get(number) for number in (1, 2, 1, 3, 1, 2)] == [1, 2, 1, 3, 1, 2]
    assert computed == [1, 2, 3, 2]
