"""A plain PyTorch module as a recommender."""

from torch import nn

from tuner_models.embedding import Dim
from tuner_models.torch_model import TorchModel


class Network(nn.Module):
    def __init__(self, users, items, dim):
        super().__init__()
        self.users, self.items = nn.Embedding(users, dim), nn.Embedding(items, dim)
        self.dropout = nn.Dropout(0.2)
        for table in self.users, self.items:
            nn.init.normal_(table.weight, std=0.01)

    def loss(self, users, items, negatives):
        margin = self.dropout(self.users(users)) * (self.items(items) - self.items(negatives))
        return nn.functional.softplus(-margin.sum(1)).mean()

    def vectors(self):
        return self.users.weight, self.items.weight


class Towers(TorchModel):
    dim: Dim = 64  # searched, beside the inherited lr and batch

    def module(self, train, ctx):
        return Network(*train.shape, self.dim)
