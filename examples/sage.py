"""GraphSAGE (Hamilton et al., NeurIPS 2017) as a recommender, on PyTorch Geometric's SAGEConv."""

import numpy as np
import torch
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import to_undirected

from tuner_models.embedding import Embedding, Layers


class Sage(Embedding):
    layers: Layers = 1  # searched from 1 to 4, beside the inherited dim, lr, batch and l2

    def encoder(self, net):
        pairs = net.train.tocoo()  # nodes are the users, then the items
        edges = torch.tensor(np.stack([pairs.row, net.users + pairs.col])).long()
        edges = to_undirected(edges).to(net.ctx.device)
        convs = [SAGEConv(self.dim, self.dim).to(net.ctx.device) for _ in range(self.layers)]
        for weight in (weight for conv in convs for weight in conv.parameters()):
            # Drawn from the trial's own noise, so that a seed repeats.
            weight.data = (net.noise.uniform(*weight.shape) - 0.5) / self.dim**0.5
            net.parameters.append(weight)

        def encode(nodes):
            x = net.table
            for conv in convs:
                x = x + conv(x, edges).tanh()
            return x if nodes is None else torch.nn.functional.embedding(nodes, x)

        return encode
