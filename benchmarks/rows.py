"""What the CPU benchmark compares."""

from dataclasses import dataclass
from typing import Any, NamedTuple

DATA = {"Men": "amazon-men", "ml-100k": "ml-100k/u.data", "Gowalla": "gowalla"}
OURS = "ours"


class Effort(NamedTuple):
    """How much one system is timed on; see `Job`."""

    rounds: int
    steps: int | None = None


@dataclass(frozen=True)
class Row:
    title: str
    model: str
    settings: dict[str, Any]
    target: float  # the least ratio that we aim for
    systems: dict[str, Effort]
    data: str = "Men"
    work: str = "epoch"
    quality: tuple[str, ...] = ()  # systems whose lists are scored after their last epoch


FACTORS = {"dim": 64, "batch": 256, "lr": 1e-3, "l2": 1e-4}
GRAPH = FACTORS | {"layers": 3}
DROPPED = GRAPH | {"dropout": 0.1}
LARGE_BATCH = GRAPH | {"batch": 2048}
TEN_EPOCHS = Effort(9)


def _frameworks(ours: Effort, peers: Effort) -> dict[str, Effort]:
    return {OURS: ours, "recbole": peers, "warprec": peers}


def _plain(title: str, model: str, settings: dict[str, Any]) -> Row:
    return Row(title, model, settings, 5, {OURS: Effort(2), "plain": Effort(3, 8)})


ROWS = {
    "lightgcn": Row(
        "LightGCN epoch",
        "lightgcn",
        GRAPH,
        8,
        {OURS: TEN_EPOCHS, "recbole": Effort(3, 20), "warprec": TEN_EPOCHS},
        quality=(OURS, "warprec"),
    ),
    "ml-100k": Row(
        "LightGCN epoch",
        "lightgcn",
        LARGE_BATCH,
        4,
        _frameworks(Effort(5), Effort(3, 12)),
        "ml-100k",
    ),
    "gowalla": Row(
        "LightGCN epoch",
        "lightgcn",
        LARGE_BATCH,
        3,
        _frameworks(Effort(1, 1), Effort(3, 2)),
        "Gowalla",
    ),
    "ranking": Row(
        "Rank all users, all metrics",
        "lightgcn",
        GRAPH,
        2,
        {OURS: Effort(5), "recbole": Effort(3)},
        work="rank",
    ),
    "ngcf": Row("NGCF epoch", "ngcf", DROPPED, 5, _frameworks(Effort(1), Effort(3, 4))),
    "dgcf": Row(
        "DGCF epoch",
        "dgcf",
        GRAPH | {"intents": 4, "rounds": 2, "independence": 1e-2},
        4,
        _frameworks(Effort(1, 1), Effort(3, 1)),
    ),
    "bprmf": Row("BPR-MF epoch", "bprmf", FACTORS, 5, {OURS: Effort(5), "lenskit": Effort(3)}),
    "gcn": _plain("GCN epoch", "gcn", DROPPED),
    "gat": _plain("GAT epoch", "gat", DROPPED),
    "lrgccf": _plain("LR-GCCF epoch", "lrgccf", GRAPH),
    "ultragcn": _plain("UltraGCN epoch", "ultragcn", FACTORS | {"negatives": 300}),
    "rp3beta": Row(
        "RP3beta fit and evaluation",
        "rp3beta",
        {"neighbours": 50, "alpha": 0.5, "beta": 0.5, "normalise": False},
        5,
        {OURS: Effort(3), "warprec": Effort(1)},
        work="fit",
    ),
    "search": Row(
        "Whole search, wall time",
        "lightgcn",
        GRAPH | {"epochs": 2},
        10,
        {OURS: Effort(6), "warprec": Effort(6)},  # a round is a trial
        work="search",
    ),
}
