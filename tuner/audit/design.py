"""What the paper runs: its models, their grids and its metrics."""

from dataclasses import replace
from typing import Any, NamedTuple

from tuner.results.point import Params
from tuner.results.space import Space
from tuner_models.base import Choice

METRICS = {
    "recall": "Recall",
    "ndcg": "nDCG",
    "efd": "EFD",
    "gini": "Gini",
    "aplt": "APLT",
    "umad": "UMADrank",
    "umad_rat": "UMADrat",
}
OBJECTIVES = ("ndcg", "aplt", "umad")
GRID_SIZE = 48
WIDTHS = (64, 128, 256)
BATCH = 256


class Entry(NamedTuple):
    label: str
    grid: dict[str, tuple[Any, ...]]
    variant: Params  # where the audit departs from the model's defaults


_TRAINING = {"epochs": 400, "batch": BATCH, "draw": "users"}
_SHALLOW = {"lr": (1e-4, 5e-4, 1e-3, 5e-3), "dim": WIDTHS}
_DEEP = _SHALLOW | {"layers": (1, 2, 3, 4)}
_KNN = {
    "neighbours": (50, 100, 200, 300, 400, 500, 800, 1000),
    "similarity": ("cosine", "dot", "jaccard", "dice", "manhattan", "euclidean"),
}


def _deep(label: str, **variant: Any) -> Entry:
    return Entry(label, _DEEP, _TRAINING | {"l2": 1e-4} | variant)


AUDITED = {
    "bprmf": Entry("BPRMF", _SHALLOW | {"l2": (1e-4, 1e-3, 1e-2, 1e-1)}, _TRAINING),
    "rp3beta": Entry(
        "RP3beta",
        {
            "neighbours": (5, 10, 15, 20, 30, 50),
            "alpha": (0.5, 1.5),
            "beta": (0.5, 1.5),
            "normalise": (False, True),
        },
        {"cut_columns": True},
    ),
    "itemknn": Entry("ItemKNN", _KNN, {"shrink": 0.0}),
    "userknn": Entry("UserKNN", _KNN, {"shrink": 0.0, "reverse": True}),
    "gcn": _deep("GCN-CF", dropout=0.0),
    "gat": _deep("GAT-CF", dropout=0.2),
    "ngcf": _deep("NGCF", dropout=0.1),
    "lightgcn": _deep("LightGCN", layer_weights="harmonic"),
    "dgcf": _deep("DGCF", independence=1e-4),
    "lrgccf": _deep("LR-GCCF", normalise="unit"),
    "ultragcn": Entry(
        "UltraGCN",
        _SHALLOW | {"l2": (0.01, 0.02), "item_weight": (1.0, 1.5)},
        _TRAINING | {"negative_weight": 300.0},
    ),
    "gfcf": Entry(
        "GFCF",
        {"rank": (16, 32, 64, 128, 256, 512), "alpha": tuple(step / 10 for step in range(1, 9))},
        {"item_power": 0.0},
    ),
}


# First trials, where a model's defaults lie far from its best on very sparse data and a sampler
# with a handful of trials would not get there. Chosen on the validation part of Amazon Men.
STARTS: dict[str, Params] = {
    "gfcf": {"item_power": 0.0},
    "lightgcn": {"dim": 128, "layers": 4, "lr": 1e-2, "l2": 1e-2, "draw": "users"},
    "lrgccf": AUDITED["lrgccf"].variant | {"layers": 2, "lr": 5e-4, "l2": 1e-5, "batch": 512},
}


def paper_grid(model: str) -> Space:
    """The paper's configurations. A model that it did not run keeps its own ranges."""
    if model not in AUDITED:
        return Space.of(model)
    return replace(Space.grid(model, AUDITED[model].grid), fixed=AUDITED[model].variant)


def sampled(model: str, *, timed: bool) -> Space:
    """The model's own ranges, at the paper's widths and with its batch size among the choices.

    Under a time budget a closed form stops at the size of a grid, and leaves its time to the rest.
    """
    space = Space.of(model)
    searched = dict(space.searched)
    if model in AUDITED and space.trained:
        searched["dim"] = Choice(*WIDTHS)
        if isinstance(batches := searched.get("batch"), Choice):
            searched["batch"] = Choice(*dict.fromkeys([BATCH, *batches]))
    limit = GRID_SIZE if timed and not space.trained else None
    return replace(space, searched=searched, start=STARTS.get(model, {}), limit=limit)
