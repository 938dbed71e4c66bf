"""PyTorch Geometric's LightGCN with torch's Adam, under tuner's hyperparameters and ranges."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.nn.models import LightGCN as Network
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from tuner_models.base import Context
from tuner_models.graph.lightgcn import LightGCN
from tuner_models.scorers import Deferred, Products, Scorer


class PygLightGCN(LightGCN):
    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        torch.manual_seed(ctx.seed)
        torch.set_flush_denormal(True)
        users, items = train.shape
        pairs = torch.tensor(np.stack(train.tocoo().coords)).long() + torch.tensor([[0], [users]])
        # Normalised once and held as CSR, so that each layer is one sparse product.
        edges = gcn_norm(to_undirected(pairs), num_nodes=users + items, add_self_loops=False)
        graph = to_torch_csr_tensor(*edges, size=users + items)
        harmonic = 1 / torch.arange(1, self.layers + 2)
        alpha = harmonic if self.layer_weights == "harmonic" else None
        network = Network(users + items, self.dim, self.layers, alpha, normalize=False)
        optimiser = torch.optim.Adam(network.parameters(), self.lr, fused=True)
        chances = 1 / pairs[0].bincount()[pairs[0]]

        @torch.no_grad()
        def scorer() -> Scorer:
            vectors = network.get_embedding(graph)
            return Products([vectors[:users], vectors[users:].T.contiguous()])

        for _ in range(self.epochs):
            order = torch.randperm(train.nnz)
            if self.draw == "users":
                order = chances.multinomial(train.nnz, replacement=True)
            for batch in order.split(self.batch):
                liked = pairs[:, batch]
                others = torch.stack([liked[0], users + torch.randint(items, batch.shape)])
                scores = network(graph, torch.cat([liked, others], 1))
                nodes = torch.cat([liked.flatten(), others[1]])
                # PyG divides the squared norms by the batch size, and tuner by twice that.
                loss = network.recommendation_loss(*scores.chunk(2), nodes, self.l2 / 2)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            yield Deferred(scorer)
