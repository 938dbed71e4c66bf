"""Recommenders, one to a file. Importing one does not import torch; fitting it does."""

from importlib import import_module
from typing import Any

from tuner_models.base import Model as Model

MODELS = {
    "popularity": "classic.popularity:Popularity",
    "trending": "classic.trending:Trending",
    "bprmf": "classic.bprmf:BPRMF",
    "rp3beta": "classic.rp3beta:RP3beta",
    "itemknn": "classic.knn:ItemKNN",
    "userknn": "classic.knn:UserKNN",
    "ease": "classic.ease:EASE",
    "ials": "classic.ials:IALS",
    "gcn": "graph.gcn:GCN",
    "gat": "graph.gat:GAT",
    "ngcf": "graph.ngcf:NGCF",
    "lightgcn": "graph.lightgcn:LightGCN",
    "dgcf": "graph.dgcf:DGCF",
    "lrgccf": "graph.lrgccf:LRGCCF",
    "ultragcn": "graph.ultragcn:UltraGCN",
    "gfcf": "graph.gfcf:GFCF",
    "chebycf": "graph.chebycf:ChebyCF",
    "pyg": "graph.pyg:PyG",
    "biases": "classic.biases:Biases",
    "vnn": "vnn.model:VNN",
}
# Searched only when they are named, as `python -m benchmarks.tuning models` shows no use for them.
BY_NAME_ONLY = ("bprmf", "gcn", "gat", "ngcf", "dgcf", "lrgccf", "ultragcn", "pyg")
STRONGEST = "ease"  # in the same table, so a search with a time budget starts with it
RERANKERS = {"bonus": "rerank.bonus:Bonus", "prices": "rerank.prices:Prices"}
BUILT_IN = MODELS | RERANKERS | {"weighting": "weighting:Weighting", "blend": "blend:Blend"}


def model_class(name: str) -> type[Any]:
    """The class of a built-in model or re-ranker, of the weighting or of a blend."""
    module, attribute = BUILT_IN[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
