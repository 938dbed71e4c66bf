"""Any of several convolutions of PyTorch Geometric, as an encoder."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

from tuner_models import ops
from tuner_models.base import Choice, Shape
from tuner_models.embedding import Dropout, Embedding, Layers, Network

if TYPE_CHECKING:
    from torch import Tensor

    from tuner_models.embedding import Encoder

Convolution = Literal["sage", "gatv2", "graphconv", "chebyshev", "appnp"]
HOPS, TELEPORT = 3, 0.2  # of APPNP


class PyG(Embedding):
    """H' = dropout(tanh(conv(H))), plus H with `residual`; z is the last layer.

    The last layer has neither tanh nor dropout, and APPNP, which has no weights, has no tanh.
    """

    conv: Annotated[Convolution, Choice("sage", "gatv2", "graphconv", "chebyshev", "appnp")] = (
        "sage"
    )
    layers: Layers = 1
    residual: Annotated[bool, Choice(True, False)] = True
    dropout: Dropout = 0.1

    captured = False  # PyG reads the sizes of its results back from the GPU
    tables_per_layer = 8
    layer_effort = 25.0

    def encoder(self, net: Network) -> Encoder:
        matrix = net.graph().matrix
        layers = [self._layer(net, matrix) for _ in range(self.layers)]

        def encode(nodes: Tensor | None) -> Tensor:
            x = net.table
            for depth, layer in enumerate(layers, 1):
                message = layer(x)
                if depth < self.layers:
                    message = message if self.conv == "appnp" else message.tanh()
                    message = net.dropout(message, self.dropout, None)
                x = x + message if self.residual else message
            return ops.rows(x, nodes)

        return encode

    def _layer(self, net: Network, matrix: ops.Sparse) -> Callable[[Tensor], Tensor]:
        import torch

        # Importing PyG calls it, for parts that are not used here.
        warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning)
        from torch_geometric import nn

        dim, edges = self.dim, torch.stack([matrix.indices, matrix.row_of_entry]).long()
        # A weight for each edge spares a convolution normalising the graph at every step.
        build, weights = {
            "sage": (lambda: nn.SAGEConv(dim, dim, bias=False), ()),
            "gatv2": (lambda: nn.GATv2Conv(dim, dim, add_self_loops=False, bias=False), ()),
            "graphconv": (lambda: nn.GraphConv(dim, dim, bias=False), (matrix.values,)),
            "chebyshev": (lambda: nn.ChebConv(dim, dim, 3, bias=False), ()),
            "appnp": (lambda: nn.APPNP(HOPS, TELEPORT, normalize=False), (matrix.values,)),
        }[self.conv]
        conv = build().to(net.ctx.device)
        for parameter in conv.parameters():
            net.adopt(parameter)
        return lambda x: conv(x, edges, *weights)

    def memory(self, shape: Shape) -> int:
        messages = 5 * self.layers if self.conv == "gatv2" else 3
        return super().memory(shape) + 8 * messages * self.dim * shape.pairs
