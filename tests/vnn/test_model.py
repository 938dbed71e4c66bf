import json
import tracemalloc
from collections import deque

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.covariance import empirical_covariance
from sklearn.linear_model import Ridge

from tests.vnn.reference import Plain, plain_fit
from tuner.data import DataOptions, load
from tuner.errors import InputError
from tuner.evaluation.task import Task
from tuner.evaluation.trial import fit_once
from tuner.machine import check_memory
from tuner_models import model_class, ops
from tuner_models.base import Context, Shape
from tuner_models.cache import Cache
from tuner_models.classic.biases import Biases
from tuner_models.scorers import Scorer
from tuner_models.testing import DEVICE_TOLERANCE, USERS, planted
from tuner_models.vnn import scorer as scoring
from tuner_models.vnn.graph import estimate
from tuner_models.vnn.model import VNN
from tuner_models.vnn.network import channels
from tuner_models.vnn.setup import Setup

TRAIN, LIKED = planted()
EVERYONE = slice(0, USERS)
RATING = Context(task="rating")
VARIANTS = [
    {"neighbours": 8},
    {"side": "user", "layers": 2, "neighbours": 8},
    {"graph": "covariance", "lam": 0, "holdout": 0, "mask": 0.3, "layers": 2, "taps": 2},
    {"side": "user", "nodes": 40, "shift": "spectral", "extras": False, "debias": False},
    {"estimator": "ledoit_wolf", "lam": 0.01, "ridge": 0, "taps": 4},
]
every_variant = pytest.mark.parametrize("settings", VARIANTS)
both_tasks = pytest.mark.parametrize("task", ["ranking", "rating"])


def last(fit):
    return deque(fit, maxlen=1)[0]


@every_variant
@both_tasks
def test_loss_and_gradients_match_the_plain_reference(settings, task):
    ours, theirs = (Setup(VNN(**settings), TRAIN, Context(task=task)) for _ in range(2))
    plain, batch = Plain(theirs.network, theirs.masked.inputs), torch.arange(5, 30)
    found, expected = ours.masked.loss(ours.network, batch), plain.loss(theirs.masked, batch)
    torch.testing.assert_close(found, expected)
    (found + expected).backward()
    gradients = [parameter.grad for parameter in ours.network.parameters]
    torch.testing.assert_close(gradients, plain.matrices(lambda parameter: parameter.grad))


def test_training_matches_torch_adam():
    model = VNN(epochs=3, neighbours=8)
    found, expected = last(model.fit(TRAIN, RATING)), last(plain_fit(model, TRAIN, RATING))
    torch.testing.assert_close(
        found.ratings(EVERYONE), expected.ratings(EVERYONE), atol=1e-3, rtol=0
    )


@every_variant
def test_scores_in_bands_match_the_plain_reference_after_saving(settings, monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "BAND_CELLS", 3000)
    monkeypatch.setitem(scoring.CHUNK_CELLS, "cpu", 1)
    setup = Setup(VNN(**settings), TRAIN, RATING)
    baseline, _, inputs, _ = setup.whole
    x = channels(inputs.signals, True).permute(2, 1, 0)
    heads = Plain(setup.network, inputs)(x, inputs.sample_traits.T).detach().numpy()
    heads[..., 1] *= baseline.unit
    heads[..., 1] += baseline.centre + baseline.samples[:, None] + baseline.nodes
    heads = heads.swapaxes(0, 1) if settings.get("side") == "user" else heads
    setup.scorer(setup.network).save(tmp_path / "vnn")
    loaded = Scorer.load(tmp_path / "vnn")
    for head, method in enumerate([loaded.scores, loaded.ratings]):
        found = torch.cat([method(slice(at, at + 14)) for at in range(0, USERS, 14)])
        np.testing.assert_allclose(found, heads[..., head], atol=1e-5)


@every_variant
@both_tasks
def test_agrees_across_devices(cuda, settings, task):
    model = VNN(**settings, epochs=3, batch=8)
    fits = [last(model.fit(TRAIN, Context(device, task=task))) for device in ("cpu", cuda)]
    cpu, gpu = (
        getattr(fit, "ratings" if task == "rating" else "scores")(EVERYONE).numpy(force=True)
        for fit in fits
    )
    np.testing.assert_allclose(gpu, cpu, rtol=0, atol=DEVICE_TOLERANCE * np.ptp(cpu))


@pytest.mark.parametrize("side", ["user", "item"])
def test_predicts_ratings_in_their_own_units_with_zero_as_a_rating(side):
    train = TRAIN.copy()
    train.data = np.where(train.data > 3, 0, 100).astype(np.float32)
    predicted = last(VNN(side=side, epochs=30).fit(train, RATING)).ratings(EVERYONE).numpy()
    unseen = TRAIN.toarray() == 0
    assert abs(predicted[unseen & LIKED].mean()) < 15
    assert predicted[unseen & ~LIKED].mean() > 60


def test_train_rmse_is_each_epochs_own():
    errors = [scorer.facts["train_rmse"] for scorer in VNN(debias=False).fit(TRAIN, RATING)]
    assert errors[0] > 1.2 * errors[-1]
    assert min(errors) > 0.4  # the planted ratings have noise of 0.5


def test_the_sparse_covariance_is_scikit_learns():
    values = TRAIN.astype(np.float64)
    expected = empirical_covariance(values.toarray())
    np.testing.assert_allclose(estimate(values, "empirical"), expected, atol=1e-12)


@pytest.mark.parametrize("graph", ["precision", "covariance"])
def test_sparsity_counts_the_nodes_left_out_as_zeros(graph):
    setup = Setup(VNN(graph=graph, nodes=20), TRAIN, Context())
    assert isinstance(setup.whole.inputs.shift, ops.Sparse)
    edges = setup.whole.inputs.shift.to_dense().numpy() != 0
    assert setup.sparsity == pytest.approx(1 - edges[~np.eye(len(edges), dtype=bool)].mean())
    activity, kept = (TRAIN != 0).sum(0), edges.any(0)
    assert kept.sum() == 20
    assert activity[kept].min() >= activity[~kept].max()


def test_lambda_follows_the_neighbours_and_can_be_set():
    few, many = (Setup(VNN(neighbours=n), TRAIN, Context()).whole.facts for n in (4, 30))
    assert json.loads(json.dumps(few)) == few  # as the study stores them
    assert few["lam"] > many["lam"]
    assert few["edges"] < many["edges"]
    assert few["fit_cost"] > many["fit_cost"]
    again = Setup(VNN(lam=few["lam"]), TRAIN, Context()).whole.facts
    assert again["edges"] == pytest.approx(few["edges"], abs=2)


def test_no_result_depends_on_the_cache(tmp_path):
    def scores(lam, ctx):
        return last(VNN(lam=lam, epochs=1).fit(TRAIN, ctx)).scores(EVERYONE)

    cached, expected = Context(cache=Cache(tmp_path)), scores(0.005, Context())
    scores(0.006, cached)
    for _ in range(2):
        torch.testing.assert_close(scores(0.005, cached), expected, atol=0, rtol=0)


@both_tasks
@pytest.mark.parametrize("ratings", [np.full((3, 4), 2.0), np.eye(3), np.ones((1, 1))])
def test_copes_with_data_that_has_no_covariance(ratings, task):
    train = csr_array(ratings.astype(np.float32))
    scorer = last(VNN(epochs=2).fit(train, Context(task=task)))
    assert scorer.scores(slice(0, 3)).isfinite().all()


@pytest.mark.parametrize("settings", [{"lam": 0}, {"mask": 0, "holdout": 0}])
def test_refuses_settings_that_cannot_be_fitted(settings):
    with pytest.raises(ValueError, match=" 0, "):
        VNN(**settings)


def test_a_graph_too_large_is_refused_with_the_way_out():
    shape = Shape(300_000, 400_000, 1_000_000)
    with pytest.raises(InputError, match=r"GB.*vnn\.nodes=2000"):
        check_memory("vnn", VNN(), shape)
    assert VNN(nodes=2000).memory(shape) < VNN().memory(shape) / 100


@pytest.mark.parametrize("settings", [{}, {"graph": "covariance", "lam": 0}])
def test_memory_covers_what_the_graph_takes(settings):
    train = csr_array((np.random.default_rng(0).random((60, 900)) < 0.1).astype(np.float32))
    model = VNN(**settings, batch=1)
    Setup(model, TRAIN, Context())  # imports and compiles
    tracemalloc.start()
    Setup(model, train, Context())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.memory(Shape.of(train)) < 3 * peak


def test_biases_are_a_ridge_regression():
    train = TRAIN.copy()
    train.data -= 1  # so that some ratings are zero
    users, items = train.tocoo().coords
    design = np.c_[np.eye(USERS)[users] / 5**0.5, np.eye(train.shape[1])[items] / 2**0.5]
    mean = train.data.mean()
    expected = Ridge(1, fit_intercept=False).fit(design, train.data - mean).predict(design) + mean
    scorer = last(Biases(user_penalty=5, item_penalty=2).fit(train, RATING))
    np.testing.assert_allclose(scorer.ratings(EVERYONE).numpy()[users, items], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("metric", "baseline", "margin"), [("rmse", "biases", -0.03), ("ndcg", "popularity", 0.12)]
)
def test_the_defaults_beat_the_baselines_on_movielens(shared, metric, baseline, margin):
    options = DataOptions(data=str(shared / "data" / "ml-100k" / "u.data"), split="80/10/10")
    task = Task(load(options).split, (metric,))
    ours, theirs = (
        fit_once(model_class(name)(), task, Context(), pick_epoch=False).val
        for name in ("vnn", baseline)
    )
    assert (ours[metric] - theirs[metric]) / margin > 1
    assert ours["sparsity"] > 0.95
