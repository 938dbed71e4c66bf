"""Two ranks against one, at the same global batch."""

import os

import pytest
import torch
from torch import distributed, multiprocessing

from tuner.data import DataOptions, load
from tuner_models import model_class
from tuner_models.base import Context, ProcessGroup

NAMES = ("lightgcn", "ngcf", "bprmf", "dgcf", "pyg")


def weights(name, device, group=None):
    """Every parameter after two epochs. The batch is odd, so the ranks' shares differ."""
    networks = []

    class Watched(model_class(name)):
        def network(self, train, ctx):
            networks.append(super().network(train, ctx))
            return networks[0]

    train = load(DataOptions(data="demo:3000")).split.train
    for _ in Watched(epochs=2, batch=501, dim=16, lr=1e-3).fit(train, Context(device, group=group)):
        pass
    return [parameter.detach().cpu() for parameter in networks[0].parameters]


def rank(number, folder, device):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = distributed.FileStore(str(folder / "meeting"), 2)
    distributed.init_process_group("gloo", store=store, rank=number, world_size=2)
    found = {name: weights(name, device, ProcessGroup(number, 2)) for name in NAMES}
    torch.save(found, folder / f"{number}.pt")


def test_two_ranks_learn_the_weights_of_one(device, tmp_path):
    from tests.models.test_process_group import rank  # by a name that a new process can import

    multiprocessing.spawn(rank, (tmp_path, device), nprocs=2)
    first, second = (torch.load(tmp_path / f"{number}.pt") for number in range(2))
    for name in NAMES:
        for ours, theirs, alone in zip(
            first[name], second[name], weights(name, device), strict=True
        ):
            assert torch.equal(ours, theirs), name
            # Ten steps of Adam move a weight by up to 1e-2.
            assert ours == pytest.approx(alone, abs=2e-5), name
