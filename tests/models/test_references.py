"""Trained models against plain torch and PyG, on a graph sparse enough to restrict propagation."""

from collections import deque

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tests.models.references import plain_fit, reference
from tuner_models import model_class, ops
from tuner_models.base import Context

CASES = [
    ("bprmf", {"dim": 10}),
    ("lightgcn", {"layers": 1}),
    ("lightgcn", {"layers": 3, "dim": 70}),
    ("lightgcn", {"layers": 4, "layer_weights": "harmonic", "draw": "users"}),
    ("gcn", {"layers": 1, "dropout": 0}),
    ("gcn", {"layers": 3, "dim": 32, "dropout": 0}),
    ("gat", {"layers": 1, "dropout": 0}),
    ("gat", {"layers": 3, "dim": 32, "dropout": 0}),
    ("ngcf", {"dim": 32, "dropout": 0}),
    ("lrgccf", {}),
    ("lrgccf", {"normalise": "unit"}),
    ("dgcf", {"independence": 0.1}),
    ("ultragcn", {"negatives": 20}),
    ("lightgcn", {"layers": 3, "receiver_power": 0.6, "sender_power": 0.2}),
    ("lightgcn", {"loss": "softmax", "negatives": 1, "rho": 0.8}),  # the last run has one pair
    ("bprmf", {"loss": "softmax", "negatives": 2, "temperature": 0.05}),
    *((name, {"loss": "softmax"}) for name in ("lrgccf", "dgcf", "ultragcn")),
    *(
        ("pyg", {"conv": conv, "dim": 8, "layers": 2, "dropout": 0, "residual": conv != "sage"})
        for conv in ("sage", "gatv2", "graphconv", "chebyshev", "appnp")
    ),
]
cases = pytest.mark.parametrize(("name", "settings"), CASES, ids=str)


@pytest.fixture(scope="module")
def train():
    rng = np.random.default_rng(0)
    seen = rng.random((200, 300)) < 0.004
    seen[np.arange(300) % 200, np.arange(300)] = True
    seen[:40, 0] = seen[0, :70] = seen[1, 100:110] = True  # rows of every length
    return csr_array(seen.astype(np.float32))


def assert_close(ours, plain, tolerance=1e-4):
    scale = float(plain.detach().abs().max())
    torch.testing.assert_close(ours, plain, rtol=0, atol=tolerance * scale + 1e-9)


def set_up(model, train, device):
    net = model.network(train, Context(device))
    encode = model.encoder(net)
    triples = ops.Sampler(train, 5, False, ops.Noise(1, device), device).epoch()[0]
    return net, encode, triples


@cases
def test_values_and_gradients(name, settings, train, device):
    model = model_class(name)(**settings)
    plain = reference(model, train, Context(device))
    net, encode, triples = set_up(model, train, device)
    with torch.no_grad():
        assert_close(encode(None), plain())

    loss, plain_loss = model.objective(net, encode)(triples), plain.loss(triples)
    assert_close(loss, plain_loss)
    (3 * loss).backward()
    (3 * plain_loss).backward()
    largest = max(float(grad.abs().max()) for grad in plain.gradients())
    for parameter, expected in zip(net.parameters, plain.gradients(), strict=True):
        torch.testing.assert_close(
            ops.gradient(parameter), expected, rtol=1e-3, atol=1e-4 * largest
        )


@pytest.mark.parametrize("name", ["bprmf", "lightgcn", "lrgccf", "ultragcn"])
def test_training_follows_torchs_adam(name, train, device):
    model, ctx = model_class(name)(epochs=2, batch=60, lr=1e-3), Context(device)
    ours, plain = (
        deque(fit, 1)[0] for fit in (model.fit(train, ctx), plain_fit(model, train, ctx))
    )
    assert_close(ours.scores(slice(0, 200)), plain.scores(slice(0, 200)), 1e-3)


@pytest.mark.parametrize("name", ["gcn", "gat", "ngcf"])
def test_dropout_is_the_same_on_a_restricted_graph(name, train):
    model = model_class(name)(layers=3, dropout=0.3)
    (_, restricted, triples), (_, whole, _) = (set_up(model, train, "cpu") for _ in range(2))
    dropped = whole(None)
    assert_close(restricted(triples), dropped[triples])
    with torch.no_grad():
        assert not torch.allclose(whole(None), dropped)
