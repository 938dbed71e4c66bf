"""A plug-in with a scorer class of its own."""

import torch

from tuner_models import scorers
from tuner_models.base import Model


class Distances(scorers.Scorer):
    def __init__(self, users, items):
        self.users, self.items = users, items

    def scores(self, users):
        return -(self.users[users, None] - self.items).abs().sum(2)

    def state(self):
        return {"users": self.users, "items": self.items}

    @classmethod
    def from_state(cls, state):
        raise AssertionError("loading an export ran a plug-in's code")


class Near(Model):
    def fit(self, train, ctx):
        pairs = torch.tensor(train.toarray() > 0).float()
        items = torch.nn.functional.normalize(pairs.T @ pairs)
        yield scorers.Deferred(lambda: Distances(pairs @ items / pairs.sum(1)[:, None], items))
