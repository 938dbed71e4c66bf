"""What every model must do. Subclass `Contract` in a pytest file and give it a `model` fixture."""

from __future__ import annotations

from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tuner_models import fold_in, isolation, ops
from tuner_models.base import Choice, Context, Model, Shape
from tuner_models.scorers import Deferred, Products, Scorer

USERS, ITEMS, CLUSTERS = 120, 90, 3
# The largest difference between CPU and CUDA scores, as a share of the scores' whole range.
DEVICE_TOLERANCE = 1e-3


def planted(seed: int = 0) -> tuple[csr_array, np.ndarray]:
    """Ratings in which users mostly have, and rate highly, items of their own cluster."""
    rng = np.random.default_rng(seed)
    liked = np.arange(USERS)[:, None] % CLUSTERS == np.arange(ITEMS) % CLUSTERS
    seen = rng.random(liked.shape) < np.where(liked, 0.5, 0.03)
    ratings = np.where(liked, rng.integers(4, 6, liked.shape), rng.integers(1, 3, liked.shape))
    return csr_array((ratings * seen).astype(np.float32)), liked


def fitted(model: Model, train: csr_array, device: str = "cpu", seed: int = 0) -> Scorer:
    ctx = Context(device, seed, task="ranking" if "ranking" in model.tasks else "rating")
    return deque(isolation.fit(model, train, ctx), maxlen=1)[0]


def all_scores(scorer: Scorer, users: int = USERS) -> np.ndarray:
    return scorer.scores(slice(0, users)).numpy(force=True)


def shortened(model: Model, epochs: int = 3) -> Model:
    return model.model_copy(update={"epochs": epochs} if model.last_epoch else {})


class Contract:
    def personalises(self, model: Model) -> bool:
        """Override for a baseline that gives every user the same order."""
        return True

    def test_recovers_a_planted_pattern(self, model: Model) -> None:
        train, liked = planted()
        scores = np.where(train.toarray() > 0, -np.inf, all_scores(fitted(model, train)))
        share = np.take_along_axis(liked, np.argsort(-scores)[:, :5], 1).mean()
        assert share > 0.8 if self.personalises(model) else share < 0.5

    def test_yields_once_an_epoch(self, model: Model) -> None:
        model = shortened(model)
        assert len(list(model.fit(planted()[0], Context()))) == max(model.last_epoch, 1)

    def test_repeats_under_a_seed(self, model: Model) -> None:
        first, second = (
            all_scores(fitted(shortened(model), planted()[0], seed=3)) for _ in range(2)
        )
        np.testing.assert_array_equal(first, second)

    def test_being_evaluated_changes_nothing(self, model: Model) -> None:
        model, train = shortened(model), planted()[0]
        ctx = Context(task="ranking" if "ranking" in model.tasks else "rating")
        for scorer in isolation.fit(model, train, ctx):
            watched = all_scores(scorer).copy()
            scorer.scores(slice(0, USERS)).zero_()
        np.testing.assert_array_equal(watched, all_scores(fitted(model, train)))

    def test_scores_in_blocks(self, model: Model) -> None:
        scorer = fitted(shortened(model), planted()[0])
        block, whole = scorer.scores(slice(7, 40)), all_scores(scorer)
        assert block.dtype == torch.float32
        np.testing.assert_allclose(block, whole[7:40], atol=1e-5 * np.abs(whole).max())

    def test_survives_saving(self, model: Model, tmp_path: Path) -> None:
        scorer = fitted(shortened(model), planted()[0])
        if type(scorer).state is Scorer.state:
            pytest.skip("an export saves its best scores in its place")
        scorer.save(tmp_path / "scorer.safetensors")
        loaded = Scorer.load(tmp_path / "scorer.safetensors")
        whole = all_scores(scorer)
        np.testing.assert_allclose(all_scores(loaded), whole, atol=1e-6 * np.abs(whole).max())
        assert loaded.sparsity == scorer.sparsity
        assert (scorer.sparsity is not None) == model.has_sparsity

    def test_scores_its_own_users_from_their_histories(self, model: Model) -> None:
        """Exactly for a closed form, and roughly for learnt vectors. Not every model can."""
        train = planted()[0]
        scorer = fitted(shortened(model), train)
        scorer = scorer.built if isinstance(scorer, Deferred) else scorer
        if type(scorer) is not Products or not (fold_ins := scorer.fold_ins(train)):
            pytest.skip("it scores only the users that it was fitted on")
        histories, new = ops.Sparse.from_scipy(ops.binary(train)), np.full(USERS, -1)
        saved = fold_in.from_state(fold_in.state(fold_ins))
        unseen = train.toarray() == 0
        found = all_scores(scorer.folded(saved, histories, new))[unseen]
        own = all_scores(scorer)[unseen]
        if scorer.vectors:
            assert np.square(found - own).mean() <= own.var() * 1.01
        else:
            np.testing.assert_allclose(found, own, atol=1e-4 * np.abs(own).max())

    def test_leaves_its_input_alone(self, model: Model) -> None:
        train = planted()[0]
        for array in (train.data, train.indices, train.indptr):
            array.flags.writeable = False  # as they are in Ray's object store
        fitted(shortened(model), train)
        assert (train != planted()[0]).nnz == 0

    def test_copes_with_empty_and_full_rows(self, model: Model) -> None:
        ratings = planted()[0].toarray()
        ratings[1] = 3
        ratings[0], ratings[:, 0] = 0, 0
        assert np.isfinite(all_scores(fitted(shortened(model), csr_array(ratings)))).all()

    def test_accepts_the_ends_of_its_ranges(self, model: Model) -> None:
        for name, domain in model.space().items():
            for value in domain if isinstance(domain, Choice) else (domain.low, domain.high):
                changed = type(model)(**{name: value})
                assert changed.memory(Shape(USERS, ITEMS, 2000)) > 0

    def test_agrees_across_devices(self, model: Model) -> None:
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        cpu, cuda = (all_scores(fitted(shortened(model), planted()[0], d)) for d in ("cpu", "cuda"))
        np.testing.assert_allclose(cuda, cpu, rtol=0, atol=DEVICE_TOLERANCE * np.ptp(cpu))
