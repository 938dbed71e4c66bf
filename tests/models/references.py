"""The trained models as one would write them in plain torch and PyTorch Geometric.

Each starts from the same weights as ours, propagates over the whole graph at every step, and has
its normalised edge weights computed once. Tests compare values and gradients; benchmarks time them.
"""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, LGConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter, to_torch_csr_tensor

from tuner_models import ops
from tuner_models.graph.dgcf import SAMPLE, TINY
from tuner_models.scorers import Deferred, Products


class Plain(nn.Module):
    """BPR-MF, and the base of the rest. `sparse` hands PyG a CSR matrix instead of an edge list."""

    def __init__(self, model, net, sparse=False):
        super().__init__()
        self.model, self.net, self.sparse = model, net, sparse
        self.own = nn.ParameterList(p.detach().clone() for p in net.parameters)
        self.table, *self.weights = self.own
        pairs = net.train.tocoo()
        one_way = torch.tensor(np.stack([pairs.row, pairs.col + net.users]), dtype=torch.int64)
        self.edges = torch.cat([one_way, one_way.flip(0)], 1).to(self.table.device)
        self.set_up()

    def set_up(self):
        pass

    def graph(self, self_loops=False, normalise=True):
        edges, weights, nodes = self.edges, None, len(self.table)
        if normalise:
            edges, weights = gcn_norm(edges, None, nodes, add_self_loops=self_loops)
        return (to_torch_csr_tensor(edges, weights, nodes),) if self.sparse else (edges, weights)

    def dropout(self, x):
        return F.dropout(x, self.model.dropout, self.training)

    def forward(self):
        return self.table

    def loss(self, triples):
        return self.ranking_loss(self(), triples)

    def ranking_loss(self, vectors, triples):
        nodes = triples if self.model.loss == "bpr" else triples[:2]
        batch = F.embedding(nodes, vectors)
        penalised = F.embedding(nodes, self.table) if self.model.penalises_table else batch
        penalty = self.model.l2 / 2 / nodes.shape[1] * penalised.square().sum()
        if self.model.loss == "softmax":
            return self.softmax(*batch) + penalty
        users, positives, negatives = batch
        return F.softplus((users * (negatives - positives)).sum(1)).mean() + penalty

    def softmax(self, users, items):
        logits = F.normalize(users) @ F.normalize(items).T / self.model.temperature
        run = torch.arange(len(users), device=users.device) // (self.model.negatives + 1)
        others = (run[:, None] == run).fill_diagonal_(False)
        some = others.any(1)
        pushed = logits[some].masked_fill(~others[some], -torch.inf).logsumexp(1).sum()
        return (self.model.rho * pushed - logits.trace()) / len(users)

    def gradients(self):
        """In the order and layout of our parameters."""
        return [parameter.grad for parameter in self.own]


class LightGCN(Plain):
    def set_up(self):
        self.conv, self.adjacency = LGConv(normalize=False), self.graph()
        powers = [getattr(self.model, f"{end}_power", 0.5) for end in ("sender", "receiver")]
        if powers != [0.5, 0.5]:
            senders, receivers = self.edges[0].bincount()[self.edges]
            self.adjacency = self.edges, senders ** -powers[0] * receivers ** -powers[1]

    def forward(self):
        x = total = self.table
        for layer in range(1, self.model.layers + 1):
            x = self.conv(x, *self.adjacency)
            total = total + (x if self.model.layer_weights == "mean" else x / (layer + 1))
        return total / (self.model.layers + 1) if self.model.layer_weights == "mean" else total


class GCN(Plain):
    def set_up(self):
        self.adjacency = self.graph(self_loops=True)
        self.convs = nn.ModuleList(
            GCNConv(*w.shape, normalize=False, bias=False) for w in self.weights
        )
        for conv, weight in zip(self.convs, self.weights, strict=True):
            conv.lin.weight = nn.Parameter(weight.detach().T.contiguous())

    def forward(self):
        x = self.table
        for conv in self.convs[:-1]:
            x = self.dropout(conv(x, *self.adjacency).relu())
        return self.convs[-1](x, *self.adjacency)

    def gradients(self):
        return [self.table.grad, *(conv.lin.weight.grad.T for conv in self.convs)]


class GAT(Plain):
    def set_up(self):
        self.adjacency, _ = gcn_norm(self.edges, None, len(self.table))
        self.convs = nn.ModuleList()
        for layer in range(self.model.layers):
            weight, p, q = (w.detach() for w in self.weights[3 * layer : 3 * layer + 3])
            heads = 1 if layer == self.model.layers - 1 else self.model.heads
            conv = GATConv(
                len(weight),
                self.model.hidden // heads,
                heads,
                dropout=self.model.dropout,
                add_self_loops=False,
                bias=False,
            )
            conv.lin.weight = nn.Parameter(weight.T.contiguous())
            conv.att_dst, conv.att_src = (nn.Parameter(a.view(1, heads, -1)) for a in (p, q))
            self.convs.append(conv)

    def forward(self):
        x = self.table
        for conv in self.convs[:-1]:
            x = self.dropout(F.elu(conv(x, self.adjacency)))
        return self.convs[-1](x, self.adjacency)

    def gradients(self):
        layers = [
            (c.lin.weight.grad.T, c.att_dst.grad.view(-1, 1), c.att_src.grad.view(-1, 1))
            for c in self.convs
        ]
        return [self.table.grad, *(grad for layer in layers for grad in layer)]


class NGCF(LightGCN):
    def forward(self):
        x, parts = self.table, [self.table]
        for weight in self.weights:
            first, second = weight.chunk(2)
            message = self.conv(x, *self.adjacency)
            x = self.dropout(F.leaky_relu((message + x) @ first + (message * x) @ second, 0.2))
            parts.append(F.normalize(x))
        return torch.cat(parts, 1)


class LRGCCF(Plain):
    def set_up(self):
        self.conv, self.to_unit = LGConv(normalize=False), self.model.normalise == "unit"
        self.adjacency = self.graph(self_loops=True, normalise=not self.to_unit)

    def forward(self):
        parts = [self.table]
        for _ in range(self.model.layers):
            x = self.conv(parts[-1], *self.adjacency)
            parts.append(F.normalize(x) if self.to_unit else x)
        return torch.cat(parts, 1)


class DGCF(Plain):
    def forward(self):
        (heads, tails), nodes, intents = self.edges, len(self.table), self.model.intents
        layers = [self.table.view(nodes, intents, -1)]
        logits = self.table.new_ones(len(heads), intents)
        for _ in range(self.model.layers):
            x = layers[-1]
            keys = F.normalize(x.detach(), dim=2).tanh()
            for _ in range(self.model.rounds):
                shares = logits.softmax(1)
                scale = scatter(shares, heads, dim_size=nodes).rsqrt()
                weights = shares * scale[heads] * scale[tails]
                h = scatter(weights[:, :, None] * x.index_select(0, tails), heads, dim_size=nodes)
                logits = logits + (F.normalize(h.detach(), dim=2)[heads] * keys[tails]).sum(2)
            layers.append(h)
        return torch.stack(layers).mean(0).flatten(1)

    def loss(self, triples):
        vectors, net, intents = self(), self.net, self.model.intents
        users, items = (net.noise.below(count, SAMPLE) for count in net.train.shape)
        chunks = vectors[torch.cat([users, items + net.users])].chunk(intents, 1)
        centred = [self.centred_distances(chunk) for chunk in chunks]
        dependence = sum(
            self.covariance(a, b) / (self.covariance(a, a) * self.covariance(b, b)).sqrt()
            for a, b in itertools.pairwise(centred)
        )
        return self.ranking_loss(vectors, triples) + self.model.independence * dependence / (
            intents * (intents + 1) / 2
        )

    @staticmethod
    def centred_distances(x):
        squares = x.square().sum(1, keepdim=True)
        distances = ((squares - 2 * x @ x.T + squares.T).relu() + TINY).sqrt()
        return distances - distances.mean(0) - distances.mean(1, keepdim=True) + distances.mean()

    @staticmethod
    def covariance(a, b):
        return ((a * b).mean().relu() + TINY).sqrt()


class UltraGCN(Plain):
    def set_up(self):
        ones, device = ops.binary(self.net.train).astype(np.float64), self.table.device
        self.beta_user = ops.dense(np.sqrt(ones.sum(1) + 1) / ones.sum(1), device)
        self.beta_item = ops.dense(1 / np.sqrt(ones.sum(0) + 1), device)
        together = (ones.T @ ones).tocsr().sorted_indices()
        sums, count = together.sum(1), self.model.neighbours
        related, omega = np.zeros((len(sums), count), np.int64), np.zeros((len(sums), count))
        for item, (start, stop) in enumerate(itertools.pairwise(together.indptr)):
            others = together.indices[start:stop]
            weights = together.data[start:stop] / np.sqrt(sums[others] + 1)
            best = np.lexsort((others == item, -weights.astype(np.float32)))[:count]
            related[item, : len(best)] = others[best]
            omega[item, : len(best)] = weights[best] * np.sqrt(sums[item] + 1) / sums[item]
        self.related, self.omega = torch.tensor(related, device=device), ops.dense(omega, device)

    def loss(self, triples):
        model, net = self.model, self.net
        users, items = triples[0], triples[1] - net.users
        negatives = net.noise.below(net.items, len(users), model.negatives)
        vectors, beta = F.embedding(users, self.table)[:, :, None], self.beta_user[users, None]

        def scores(columns):
            return (F.embedding(columns + net.users, self.table) @ vectors)[:, :, 0]

        positive = beta * self.beta_item[items, None] * F.softplus(-scores(items[:, None]))
        negative = (beta * self.beta_item[negatives] * F.softplus(scores(negatives))).mean(1)
        related = self.omega[items] * F.softplus(-scores(self.related[items]))
        ranking = positive.sum() + model.negative_weight * negative.sum()
        if model.loss == "softmax":
            ranking = len(users) * self.softmax(*F.embedding(triples[:2], self.table))
        return ranking + model.item_weight * related.sum()


class PyG(Plain):
    """Each convolution's equation, with a dense adjacency matrix."""

    def forward(self):
        x, weights = self.table, iter(self.weights)
        linked = x.new_zeros(len(x), len(x)).index_put_(tuple(self.edges), x.new_ones(()))
        scale = linked.sum(1).rsqrt()
        for depth in range(1, self.model.layers + 1):
            h = self.convolve(x, linked, scale[:, None] * linked * scale, weights)
            h = h.tanh() if depth < self.model.layers and self.model.conv != "appnp" else h
            x = x + h if self.model.residual else h
        return x

    def convolve(self, x, linked, normalised, weights):
        match self.model.conv:
            case "sage":
                return F.normalize(linked, 1) @ x @ next(weights).T + x @ next(weights).T
            case "graphconv":
                return normalised @ x @ next(weights).T + x @ next(weights).T
            case "chebyshev":
                terms = x, -normalised @ x, 2 * normalised @ (normalised @ x) - x
                return sum(term @ next(weights).T for term in terms)
            case "appnp":
                h = x
                for _ in range(3):
                    h = 0.8 * normalised @ h + 0.2 * x
                return h
        attention, sent, own = next(weights), x @ next(weights).T, x @ next(weights).T
        logits = F.leaky_relu(own[:, None] + sent, 0.2) @ attention.flatten()
        return logits.masked_fill(linked == 0, -torch.inf).softmax(1) @ sent


REFERENCES = {"BPRMF": Plain} | {
    kind.__name__: kind for kind in (LightGCN, GCN, GAT, NGCF, LRGCCF, DGCF, UltraGCN, PyG)
}


def reference(model, train, ctx, sparse=False):
    net = model.network(train, ctx)
    model.encoder(net)  # which creates the weights
    return REFERENCES[type(model).__name__](model, net, sparse)


def plain_fit(model, train, ctx, sparse=False):
    """Like `model.fit`, on the same triples, with torch's fused Adam."""
    plain = reference(model, train, ctx, sparse)
    net = plain.net
    optimiser = torch.optim.Adam(
        plain.parameters(), model.lr, weight_decay=model.weight_decay(), fused=True
    )
    sampler = ops.Sampler(train, model.batch, model.draw == "users", net.noise, ctx.device)

    def scorer():
        with torch.no_grad():
            vectors = plain.eval()().clone()
        return Products([vectors[: net.users], vectors[net.users :].T])

    for _ in range(model.epochs):
        plain.train()
        epoch = sampler.epoch()
        net.noise.advance()
        for triples in epoch:
            optimiser.zero_grad()
            plain.loss(triples).backward()
            optimiser.step()
            net.noise.advance()
        yield Deferred(scorer)
