"""Recommenders, one to a file. Importing one does not import torch; fitting it does."""

from importlib import import_module

from tuner_models.base import Model

MODELS = {
    "popularity": "classic.popularity:Popularity",
    "bprmf": "classic.bprmf:BPRMF",
    "rp3beta": "classic.rp3beta:RP3beta",
    "itemknn": "classic.knn:ItemKNN",
    "userknn": "classic.knn:UserKNN",
    "ease": "classic.ease:EASE",
    "gcn": "graph.gcn:GCN",
    "gat": "graph.gat:GAT",
    "ngcf": "graph.ngcf:NGCF",
    "lightgcn": "graph.lightgcn:LightGCN",
    "dgcf": "graph.dgcf:DGCF",
    "lrgccf": "graph.lrgccf:LRGCCF",
    "ultragcn": "graph.ultragcn:UltraGCN",
    "gfcf": "graph.gfcf:GFCF",
    "biases": "classic.biases:Biases",
    "vnn": "vnn.model:VNN",
}


def model_class(name: str) -> type[Model]:
    module, attribute = MODELS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
