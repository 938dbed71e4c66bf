"""A plug-in that holds a share of the GPU's memory while it trains."""

import time
from typing import Annotated

import torch

from tuner_models.base import Choice
from tuner_models.classic.bprmf import BPRMF


class Holder(BPRMF):
    share: Annotated[float, Choice(0.4, 0.41, 0.42, 1.5)] = 0.4

    def fit(self, train, ctx):
        size = torch.cuda.get_device_properties(ctx.device).total_memory
        held = torch.empty(int(self.share * size), dtype=torch.uint8, device=ctx.device)
        time.sleep(8)  # so that the trials overlap
        yield from super().fit(train, ctx)
        del held
